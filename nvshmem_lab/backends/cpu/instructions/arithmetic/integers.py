"""Integer arithmetic."""

from __future__ import annotations

from .....compiler.ptx.syntax import bits_of
from ...lowering.builder import Builder, Value
from ...lowering.handlers import InstructionContext, handles
from .words import INTEGERS, SIGNED, by_lane, is_signed, lane_type, magnitude, split


@handles(f"add|sub {INTEGERS}")
def add_or_subtract(inst: InstructionContext) -> None:
    inst.write(inst.ir.binary(inst.name, *inst.sources()))


@handles("add s16x2|u16x2")
def add_pairs(inst: InstructionContext) -> None:
    inst.write(by_lane(inst.ir, 16, lambda a, b: inst.ir.binary("add", a, b), *inst.sources()))


@handles("add|sub sat s32")
def add_or_subtract_saturating(inst: InstructionContext) -> None:
    inst.write(inst.ir.intrinsic(f"s{inst.name}.sat", *inst.sources()))


def product(inst: InstructionContext) -> Value:
    """The part of the first two sources' product that .lo, .hi or .wide names."""
    ir, a, b = inst.ir, inst.read(1), inst.read(2)
    if inst.has("lo"):
        return ir.binary("mul", a, b)
    whole = ir.binary("mul", *(ir.resize(x, 2 * a.bits, is_signed(inst.type)) for x in (a, b)))
    return whole if inst.has("wide") else split(ir, whole, a.bits)[1]


def _product_of_24_bits(inst: InstructionContext) -> Value:
    ir = inst.ir
    factors = (ir.resize(ir.resize(inst.read(n), 24), 64, is_signed(inst.type)) for n in (1, 2))
    return ir.resize(ir.binary("lshr", ir.binary("mul", *factors), 16 if inst.has("hi") else 0), 32)


@handles(f"mul lo|hi {INTEGERS}", "mul wide s16|s32|u16|u32", "mul24 lo|hi s32|u32")
def multiply(inst: InstructionContext) -> None:
    inst.write(product(inst) if inst.name == "mul" else _product_of_24_bits(inst))


@handles(
    f"mad lo|hi {INTEGERS}",
    "mad wide s16|s32|u16|u32",
    "mad24 lo|hi s32|u32",
    "mad|mad24 hi sat s32",
)
def multiply_add(inst: InstructionContext) -> None:
    ir = inst.ir
    part = product(inst) if inst.name == "mad" else _product_of_24_bits(inst)
    c = inst.read(3, f"b{part.bits}")
    inst.write(ir.intrinsic("sadd.sat", part, c) if inst.has("sat") else ir.binary("add", part, c))


def distance(ir: Builder, a: Value, b: Value, signed: bool) -> Value:
    is_less = ir.compare("slt" if signed else "ult", a, b)
    return ir.select(is_less, ir.binary("sub", b, a), ir.binary("sub", a, b))


@handles(f"sad {INTEGERS}")
def add_distance(inst: InstructionContext) -> None:
    a, b, c = inst.sources()
    inst.write(inst.ir.binary("add", distance(inst.ir, a, b, is_signed(inst.type)), c))


@handles(f"div|rem {INTEGERS}")
def divide(inst: InstructionContext) -> None:
    """The host would trap on x / 0, where the GPU sets every bit, and on the lowest value / -1."""
    ir, (a, b) = inst.ir, inst.sources()
    is_zero = would_trap = ir.compare("eq", b, 0)
    if is_signed(inst.type):
        is_lowest = ir.compare("eq", a, 1 << (a.bits - 1))
        would_trap = ir.binary("or", is_zero, ir.binary("and", is_lowest, ir.compare("eq", b, -1)))
    result = ir.binary(inst.type[0] + inst.name, a, ir.select(would_trap, 1, b))
    inst.write(ir.select(is_zero, -1, result))


@handles(f"abs {SIGNED}")
def absolute(inst: InstructionContext) -> None:
    inst.write(magnitude(inst.ir, inst.read(1)))


@handles(f"neg {SIGNED}")
def negate(inst: InstructionContext) -> None:
    inst.write(inst.ir.binary("sub", 0, inst.read(1)))


@handles(f"min|max {INTEGERS}|s16x2|u16x2", "min|max relu s32|s16x2")
def extreme(inst: InstructionContext) -> None:
    def choose(a: Value, b: Value) -> Value:
        chosen = inst.ir.intrinsic(inst.type[0] + inst.name, a, b)
        return inst.ir.intrinsic("smax", chosen, 0) if inst.has("relu") else chosen

    inst.write(by_lane(inst.ir, bits_of(lane_type(inst.type)), choose, *inst.sources()))


@handles("dp4a s32|u32 s32|u32", "dp2a lo|hi s32|u32 s32|u32")
def dot_product(inst: InstructionContext) -> None:
    ir, (a, b, total) = inst.ir, inst.sources()
    lefts = split(ir, a, 8 if inst.name == "dp4a" else 16)
    first_byte = 2 if inst.has("hi") else 0
    rights = split(ir, b, 8)[first_byte:]
    for pair in zip(lefts, rights, strict=False):
        factors = (ir.resize(x, 32, is_signed(t)) for x, t in zip(pair, inst.types, strict=True))
        total = ir.binary("add", total, ir.binary("mul", *factors))
    inst.write(total)
