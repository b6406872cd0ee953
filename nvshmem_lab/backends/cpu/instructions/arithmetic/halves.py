"""Arithmetic on half and bfloat16 values and on pairs of them.

A float has more than twice their precision, so a sum or a product may be rounded through it.
"""

from __future__ import annotations

from collections.abc import Callable

from ...lowering.builder import Builder, Value
from ...lowering.step import Step, handles
from .floats import transcendental
from .formats import FORMATS, decode, encode
from .modifiers import extreme, flush, flush_rounded, limit, modified_extreme, read_lanes
from .rounding import exact_fma, negate
from .words import by_lane, join, lane_type

HALVES = "f16|f16x2"
BFLOATS = "bf16|bf16x2"


def combine_floats(ir: Builder, operation: str, ptx_type: str, a: Value, b: Value) -> Value:
    """An atomic's add, min or max on the bits of f16, bf16 or a pair of either."""
    layout = FORMATS[lane_type(ptx_type)]

    def combine(*codes: Value) -> Value:
        x, y = (decode(ir, code, layout) for code in codes)
        result = ir.binary("fadd", x, y) if operation == "add" else extreme(ir, operation, x, y)
        return encode(ir, result, layout)

    return by_lane(ir, layout.bits, combine, a, b)


def _write_lanes(step: Step, compute: Callable[..., Value]) -> None:
    lanes = zip(*(read_lanes(step, n) for n in range(1, len(step.operands))), strict=True)
    results = [compute(*(flush(step, value) for value in operands)) for operands in lanes]
    step.write(join(step.ir, [_round(step, result) for result in results]))


def _round(step: Step, value: Value) -> Value:
    ir, layout = step.ir, FORMATS[lane_type(step.type)]
    if step.has("ftz"):
        value = flush_rounded(
            step, layout, lambda x: decode(ir, encode(ir, x, layout), layout), value
        )
    return encode(ir, limit(step, value), layout)


@handles(f"add|sub|mul rn? ftz? sat? {HALVES}", f"add|sub|mul rn? {BFLOATS}")
def basic(step: Step) -> None:
    _write_lanes(step, lambda a, b: step.ir.binary(f"f{step.name}", a, b))


@handles(f"fma rn ftz? sat|relu? {HALVES}", f"fma rn relu? {BFLOATS}")
def multiply_add(step: Step) -> None:
    _write_lanes(step, lambda a, b, c: exact_fma(step.ir, a, b, c).sticky(step.ir))


@handles(f"neg ftz? {HALVES}", f"neg {BFLOATS}")
def negative(step: Step) -> None:
    _write_lanes(step, lambda a: negate(step.ir, a))


@handles(f"abs ftz? {HALVES}", f"abs {BFLOATS}")
def absolute(step: Step) -> None:
    _write_lanes(step, lambda a: step.ir.intrinsic("fabs", a))


@handles(
    f"min|max ftz? NaN? {HALVES}",
    f"min|max ftz? NaN? xorsign abs {HALVES}",
    f"min|max NaN? {BFLOATS}",
    f"min|max NaN? xorsign abs {BFLOATS}",
)
def choose(step: Step) -> None:
    _write_lanes(step, lambda a, b: modified_extreme(step, a, b))


@handles(f"tanh approx {HALVES}|{BFLOATS}", f"ex2 approx {HALVES}", f"ex2 approx ftz {BFLOATS}")
def approximate(step: Step) -> None:
    _write_lanes(step, lambda a: transcendental(step, a))
