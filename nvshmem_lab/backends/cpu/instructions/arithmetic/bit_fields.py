"""Counting, finding, extracting and inserting bits."""

from __future__ import annotations

from ...lowering.builder import Builder, Value, constant
from ...lowering.handlers import InstructionContext, handles
from .words import has_top_bit, is_signed, low_ones, magnitude, shift


@handles("popc b32|b64")
def count_ones(inst: InstructionContext) -> None:
    inst.write(inst.ir.resize(inst.ir.intrinsic("ctpop", inst.read(1)), 32))


@handles("clz b32|b64")
def count_leading_zeros(inst: InstructionContext) -> None:
    inst.write(_leading_zeros(inst.ir, inst.read(1)))


@handles("brev b32|b64")
def reverse(inst: InstructionContext) -> None:
    inst.write(inst.ir.intrinsic("bitreverse", inst.read(1)))


@handles("bfind shiftamt? s32|s64|u32|u64")
def find_highest(inst: InstructionContext) -> None:
    ir, a = inst.ir, inst.read(1)
    if is_signed(inst.type):
        a = ir.binary("xor", a, ir.binary("ashr", a, a.bits - 1))
    zeros = _leading_zeros(ir, a)
    found = zeros if inst.has("shiftamt") else ir.binary("sub", a.bits - 1, zeros)
    inst.write(ir.select(ir.compare("eq", a, 0), -1, found))


@handles("fns b32")
def find_nth(inst: InstructionContext) -> None:
    """A search downwards is a search upwards in the mirror image."""
    ir, (mask, base, offset) = inst.ir, inst.sources()
    is_down = has_top_bit(ir, offset)
    mirror = ir.select(is_down, constant("i32", 31), 0)
    mask = ir.select(is_down, ir.intrinsic("bitreverse", mask), mask)
    reach = ir.select(ir.compare("eq", offset, 0), constant("i32", 1), -1)
    mask = ir.binary("and", mask, shift(ir, "shl", reach, ir.binary("xor", base, mirror)))
    nth = ir.intrinsic("umax", magnitude(ir, offset), 1)
    found = ir.binary("xor", _position_of_one(ir, mask, nth), mirror)
    inst.write(ir.select(ir.compare("ult", ir.intrinsic("ctpop", mask), nth), -1, found))


@handles("bfe s32|s64|u32|u64")
def extract(inst: InstructionContext) -> None:
    ir, signed = inst.ir, is_signed(inst.type)
    start, length = _field(inst, 2)
    lowered = shift(ir, "ashr" if signed else "lshr", inst.read(1), start)
    inst.write(_extend(ir, lowered, length, signed))


@handles("bfi b32|b64")
def insert(inst: InstructionContext) -> None:
    ir, a, b = inst.ir, inst.read(1), inst.read(2)
    start, length = _field(inst, 3)
    mask = shift(ir, "shl", low_ones(ir, a.type, length), start)
    changes = ir.binary("xor", shift(ir, "shl", a, start), b)
    inst.write(ir.binary("xor", b, ir.binary("and", changes, mask)))


@handles("szext clamp|wrap s32|u32")
def extend(inst: InstructionContext) -> None:
    inst.write(_extend(inst.ir, inst.read(1), bit_count(inst, 2), is_signed(inst.type)))


@handles("bmsk clamp|wrap b32")
def make_mask(inst: InstructionContext) -> None:
    ones = low_ones(inst.ir, "i32", bit_count(inst, 2))
    inst.write(shift(inst.ir, "shl", ones, bit_count(inst, 1)))


def bit_count(inst: InstructionContext, position: int) -> Value:
    """An operand from 0 to 32, as .clamp or .wrap makes it."""
    ir, count = inst.ir, inst.read(position, "u32")
    return ir.binary("and", count, 31) if inst.has("wrap") else ir.intrinsic("umin", count, 32)


def _field(inst: InstructionContext, position: int) -> list[Value]:
    """The start and the length of a field. Past 255, only the 32-bit forms wrap on a GPU."""
    numbers = [inst.read(n, "u32") for n in (position, position + 1)]
    return numbers if "64" in inst.type else [inst.ir.binary("and", n, 0xFF) for n in numbers]


def _leading_zeros(ir: Builder, value: Value) -> Value:
    return ir.resize(ir.intrinsic("ctlz", value, constant("i1", 0)), 32)


def _extend(ir: Builder, value: Value, length: Value, signed: bool) -> Value:
    if not signed:
        return ir.binary("and", value, low_ones(ir, value.type, length))
    unused = ir.intrinsic("usub.sat", constant("i32", value.bits), length)
    return shift(ir, "ashr", shift(ir, "shl", value, unused), unused)


def _position_of_one(ir: Builder, mask: Value, nth: Value) -> Value:
    """Bisect for the highest position that has fewer than `nth` ones below it."""
    position = constant("i32", 0)
    for stride in (16, 8, 4, 2, 1):
        further = ir.binary("or", position, stride)
        below = ir.intrinsic("ctpop", ir.binary("shl", mask, ir.binary("sub", 32, further)))
        position = ir.select(ir.compare("ult", below, nth), further, position)
    return position
