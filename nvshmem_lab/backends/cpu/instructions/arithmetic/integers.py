"""Integer arithmetic."""

from __future__ import annotations

from .....compiler.ptx.syntax import bits_of
from ...lowering.builder import Builder, Value
from ...lowering.step import Step, handles
from .words import INTEGERS, SIGNED, by_lane, is_signed, lane_type, magnitude, split


@handles(f"add|sub {INTEGERS}")
def add_or_subtract(step: Step) -> None:
    step.write(step.ir.binary(step.name, *step.sources()))


@handles("add s16x2|u16x2")
def add_pairs(step: Step) -> None:
    step.write(by_lane(step.ir, 16, lambda a, b: step.ir.binary("add", a, b), *step.sources()))


@handles("add|sub sat s32")
def add_or_subtract_saturating(step: Step) -> None:
    step.write(step.ir.intrinsic(f"s{step.name}.sat", *step.sources()))


def product(step: Step) -> Value:
    """The part of the first two sources' product that .lo, .hi or .wide names."""
    ir, a, b = step.ir, step.read(1), step.read(2)
    if step.has("lo"):
        return ir.binary("mul", a, b)
    whole = ir.binary("mul", *(ir.resize(x, 2 * a.bits, is_signed(step.type)) for x in (a, b)))
    return whole if step.has("wide") else split(ir, whole, a.bits)[1]


def _product_of_24_bits(step: Step) -> Value:
    ir = step.ir
    factors = (ir.resize(ir.resize(step.read(n), 24), 64, is_signed(step.type)) for n in (1, 2))
    return ir.resize(ir.binary("lshr", ir.binary("mul", *factors), 16 if step.has("hi") else 0), 32)


@handles(f"mul lo|hi {INTEGERS}", "mul wide s16|s32|u16|u32", "mul24 lo|hi s32|u32")
def multiply(step: Step) -> None:
    step.write(product(step) if step.name == "mul" else _product_of_24_bits(step))


@handles(
    f"mad lo|hi {INTEGERS}",
    "mad wide s16|s32|u16|u32",
    "mad24 lo|hi s32|u32",
    "mad|mad24 hi sat s32",
)
def multiply_add(step: Step) -> None:
    ir = step.ir
    part = product(step) if step.name == "mad" else _product_of_24_bits(step)
    c = step.read(3, f"b{part.bits}")
    step.write(ir.intrinsic("sadd.sat", part, c) if step.has("sat") else ir.binary("add", part, c))


def distance(ir: Builder, a: Value, b: Value, signed: bool) -> Value:
    is_less = ir.compare("slt" if signed else "ult", a, b)
    return ir.select(is_less, ir.binary("sub", b, a), ir.binary("sub", a, b))


@handles(f"sad {INTEGERS}")
def add_distance(step: Step) -> None:
    a, b, c = step.sources()
    step.write(step.ir.binary("add", distance(step.ir, a, b, is_signed(step.type)), c))


@handles(f"div|rem {INTEGERS}")
def divide(step: Step) -> None:
    """The host would trap on x / 0, where the GPU sets every bit, and on the lowest value / -1."""
    ir, (a, b) = step.ir, step.sources()
    is_zero = would_trap = ir.compare("eq", b, 0)
    if is_signed(step.type):
        is_lowest = ir.compare("eq", a, 1 << (a.bits - 1))
        would_trap = ir.binary("or", is_zero, ir.binary("and", is_lowest, ir.compare("eq", b, -1)))
    result = ir.binary(step.type[0] + step.name, a, ir.select(would_trap, 1, b))
    step.write(ir.select(is_zero, -1, result))


@handles(f"abs {SIGNED}")
def absolute(step: Step) -> None:
    step.write(magnitude(step.ir, step.read(1)))


@handles(f"neg {SIGNED}")
def negate(step: Step) -> None:
    step.write(step.ir.binary("sub", 0, step.read(1)))


@handles(f"min|max {INTEGERS}|s16x2|u16x2", "min|max relu s32|s16x2")
def extreme(step: Step) -> None:
    def choose(a: Value, b: Value) -> Value:
        chosen = step.ir.intrinsic(step.type[0] + step.name, a, b)
        return step.ir.intrinsic("smax", chosen, 0) if step.has("relu") else chosen

    step.write(by_lane(step.ir, bits_of(lane_type(step.type)), choose, *step.sources()))


@handles("dp4a s32|u32 s32|u32", "dp2a lo|hi s32|u32 s32|u32")
def dot_product(step: Step) -> None:
    ir, (a, b, total) = step.ir, step.sources()
    lefts = split(ir, a, 8 if step.name == "dp4a" else 16)
    first_byte = 2 if step.has("hi") else 0
    rights = split(ir, b, 8)[first_byte:]
    for pair in zip(lefts, rights, strict=False):
        factors = (ir.resize(x, 32, is_signed(t)) for x, t in zip(pair, step.types, strict=True))
        total = ir.binary("add", total, ir.binary("mul", *factors))
    step.write(total)
