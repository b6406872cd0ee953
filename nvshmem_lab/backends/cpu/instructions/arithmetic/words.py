"""Operations on integers that several families need."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .....compiler.ptx.syntax import bits_of
from ...lowering.builder import Builder, Value, constant

SIGNED = "s16|s32|s64"
UNSIGNED = "u16|u32|u64"
INTEGERS = f"{SIGNED}|{UNSIGNED}"
UNTYPED = "b16|b32|b64"


def is_signed(ptx_type: str) -> bool:
    return ptx_type[0] == "s"


def lane_type(ptx_type: str) -> str:
    return ptx_type.removesuffix("x2")


def range_of(ptx_type: str) -> tuple[int, int]:
    count = 1 << bits_of(ptx_type)
    lowest = -count // 2 if is_signed(ptx_type) else 0
    return lowest, lowest + count - 1


def clamp(ir: Builder, value: Value, ptx_type: str) -> Value:
    """Bring a signed value into the range of a narrower type."""
    lowest, highest = range_of(ptx_type)
    return ir.intrinsic("smin", ir.intrinsic("smax", value, lowest), highest)


def invert(ir: Builder, value: Value) -> Value:
    return ir.binary("xor", value, -1)


def magnitude(ir: Builder, value: Value) -> Value:
    return ir.intrinsic("abs", value, constant("i1", 0))


def has_top_bit(ir: Builder, value: Value) -> Value:
    return ir.compare("slt", ir.as_integer(value), 0)


def shift(ir: Builder, operator: str, value: Value, count: Value) -> Value:
    """shl, lshr or ashr by any count: LLVM's own are poison from the width upwards."""
    limited = ir.resize(ir.intrinsic("umin", count, value.bits - 1), value.bits)
    shifted = ir.binary(operator, value, limited)
    if operator == "ashr":
        return shifted
    return ir.select(ir.compare("ult", count, value.bits), shifted, 0)


def low_ones(ir: Builder, llvm_type: str, count: Value) -> Value:
    return invert(ir, shift(ir, "shl", constant(llvm_type, -1), count))


def split(ir: Builder, value: Value, bits: int) -> list[Value]:
    """The value's lanes, lowest first."""
    starts = range(0, value.bits, bits)
    return [ir.resize(ir.binary("lshr", value, at) if at else value, bits) for at in starts]


def join(ir: Builder, lanes: Sequence[Value]) -> Value:
    bits = lanes[0].bits
    joined, *others = (ir.resize(lane, bits * len(lanes)) for lane in lanes)
    for position, lane in enumerate(others, 1):
        joined = ir.binary("or", joined, ir.binary("shl", lane, position * bits))
    return joined


def by_lane(ir: Builder, bits: int, compute: Callable[..., Value], *values: Value) -> Value:
    lanes = zip(*(split(ir, value, bits) for value in values), strict=True)
    return join(ir, [compute(*operands) for operands in lanes])
