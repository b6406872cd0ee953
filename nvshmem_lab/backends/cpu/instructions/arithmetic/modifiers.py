"""What .ftz, .sat, .relu and the modifiers of min and max do, in any floating-point format."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...lowering.builder import Builder, Value, constant
from ...lowering.handlers import InstructionContext
from .formats import FORMATS, Format, decode
from .words import lane_type, split


def flush(inst: InstructionContext, value: Value) -> Value:
    """Under .ftz, a value that is subnormal in the instruction's type becomes a signed zero."""
    if not inst.has("ftz"):
        return value
    return _zero_below(inst.ir, value, value, FORMATS[lane_type(inst.type)].smallest_normal)


def flush_rounded(
    inst: InstructionContext, layout: Format, compute: Callable[..., Value], *terms: Value
) -> Value:
    """`compute(*terms)` under .ftz. Doubling the terms must double the exact result.

    The GPU rounds to full precision before it flushes. So it loses some results that the coarser
    rounding of a subnormal lifts to the smallest normal number. Doubled, they round as it does.
    """
    ir, value = inst.ir, compute(*terms)
    if not inst.has("ftz"):
        return value
    doubled = compute(*(ir.binary("fmul", term, 2) for term in terms))
    return _zero_below(ir, value, doubled, 2 * layout.smallest_normal)


def _zero_below(ir: Builder, value: Value, gauge: Value, threshold: float) -> Value:
    is_tiny = ir.compare("olt", ir.intrinsic("fabs", gauge), threshold)
    return ir.select(is_tiny, ir.intrinsic("copysign", constant(value.type, 0), value), value)


def limit(inst: InstructionContext, value: Value) -> Value:
    """.sat keeps a value from 0 to 1 and makes NaN 0. .relu keeps it from 0 up, NaN included."""
    ir = inst.ir
    if inst.has("sat"):
        value = ir.select(ir.compare("ogt", value, 0), value, 0)
        return ir.select(ir.compare("olt", value, 1), value, 1)
    return ir.select(ir.compare("ole", value, 0), 0, value) if inst.has("relu") else value


def read_lanes(inst: InstructionContext, position: int) -> list[Value]:
    """The one or two numbers in an operand, as floats or doubles."""
    value, layout = inst.read(position), FORMATS[lane_type(inst.type)]
    if layout.bits >= 32:
        return [value]
    return [decode(inst.ir, code, layout) for code in split(inst.ir, value, layout.bits)]


def extreme(ir: Builder, operation: str, a: Value, b: Value) -> Value:
    """min or max, where a number wins over NaN and -0 is less than +0."""
    condition, merge = ("olt", "or") if operation == "min" else ("ogt", "and")
    takes_a = ir.binary("or", ir.compare(condition, a, b), ir.compare("uno", b, b))
    merged = ir.cast("bitcast", ir.binary(merge, ir.as_integer(a), ir.as_integer(b)), a.type)
    return ir.select(ir.compare("oeq", a, b), merged, ir.select(takes_a, a, b))


def modified_extreme(inst: InstructionContext, a: Value, b: Value) -> Value:
    ir = inst.ir
    if inst.has("xorsign"):
        signs = ir.cast("bitcast", ir.binary("xor", ir.as_integer(a), ir.as_integer(b)), a.type)
        size = extreme(ir, inst.name, ir.intrinsic("fabs", a), ir.intrinsic("fabs", b))
        result = ir.intrinsic("copysign", size, signs)
    else:
        result = extreme(ir, inst.name, a, b)
    return ir.select(ir.compare("uno", a, b), math.nan, result) if inst.has("NaN") else result
