"""Floating-point formats, and the small ones' conversions.

LLVM's own `half` and `bfloat` call into compiler-rt on many hosts, so small values are kept as
integers and computed on as floats.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...lowering.builder import Builder, Value, constant
from .words import has_top_bit, invert


class Format(NamedTuple):
    """A binary floating-point format."""

    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def nan(self) -> int:
        return self.sign - 1

    @property
    def largest(self) -> int:
        """The bits of the largest finite value."""
        return self.nan - (1 << self.fraction_bits if self.has_infinity else 1)

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)


FORMATS = {
    "f64": Format(11, 52),
    "f32": Format(8, 23),
    "tf32": Format(8, 10),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "e5m2": Format(5, 2),
    "e4m3": Format(4, 3, has_infinity=False),
}


def format_of(value: Value) -> Format:
    return FORMATS[f"f{value.bits}"]


def decode(ir: Builder, code: Value, small: Format) -> Value:
    """The float that has the same value."""
    single = FORMATS["f32"]
    extended = ir.resize(code, 32, signed=True)
    aligned = ir.binary("shl", extended, single.fraction_bits - small.fraction_bits)
    if small.bias == single.bias:
        return ir.cast("bitcast", aligned, "float")
    kept = single.sign | ((1 << (single.fraction_bits + small.exponent_bits)) - 1)
    unscaled = ir.cast("bitcast", ir.binary("and", aligned, kept), "float")
    finite = ir.binary("fmul", unscaled, math.ldexp(1, single.bias - small.bias))
    special = ir.cast("bitcast", ir.binary("or", aligned, single.largest + 1), "float")
    is_finite = ir.compare("ule", ir.binary("and", code, small.nan), small.largest)
    return ir.select(is_finite, finite, special)


def encode(
    ir: Builder, value: Value, small: Format, mode: str = "rn", stays_finite: bool = False
) -> Value:
    """Round a float or a double to the bits of a smaller format."""
    wide, is_negative = format_of(value), has_top_bit(ir, value)
    size = ir.binary("and", ir.as_integer(value), wide.nan)
    significand, excess = _align(ir, size, wide, small)
    limit = constant(size.type, small.largest + (not stays_finite))
    if mode in ("rn", "rna"):
        increment = _half_unit(ir, significand, excess, ties_to_even=mode == "rn")
    else:
        is_outwards = _is_outwards(ir, mode, is_negative)
        increment = ir.select(is_outwards, invert(ir, ir.binary("shl", -1, excess)), 0)
        can_be_infinite = ir.binary("or", is_outwards, ir.compare("ugt", size, wide.largest))
        limit = ir.select(can_be_infinite, limit, small.largest)
    rounded = ir.binary("lshr", ir.binary("add", significand, increment), excess)
    code = ir.resize(ir.intrinsic("umin", rounded, limit), small.bits)
    code = ir.select(is_negative, ir.binary("or", code, small.sign), code)
    return ir.select(ir.compare("uno", value, value), small.nan, code)


def _align(ir: Builder, size: Value, wide: Format, small: Format) -> tuple[Value, Value]:
    """The small format's code followed by excess bits, and how many of those there are."""
    excess, rebias = wide.fraction_bits - small.fraction_bits, wide.bias - small.bias
    if not rebias:
        return size, constant(size.type, excess)
    exponent = ir.intrinsic("usub.sat", ir.binary("lshr", size, wide.fraction_bits), 1)
    removed = ir.intrinsic("umin", exponent, rebias)  # less than all of it for a subnormal result
    significand = ir.binary("sub", size, ir.binary("shl", removed, wide.fraction_bits))
    count = ir.binary("sub", excess + rebias, removed)
    return significand, ir.intrinsic("umin", count, wide.fraction_bits + 2)


def _half_unit(ir: Builder, significand: Value, excess: Value, ties_to_even: bool) -> Value:
    half = ir.binary("shl", 1, ir.binary("sub", excess, 1))
    if not ties_to_even:
        return half
    is_odd = ir.binary("and", ir.binary("lshr", significand, excess), 1)
    return ir.binary("add", ir.binary("sub", half, 1), is_odd)


def _is_outwards(ir: Builder, mode: str, is_negative: Value) -> Value:
    if mode == "rz":
        return constant("i1", 0)
    return is_negative if mode == "rm" else invert(ir, is_negative)
