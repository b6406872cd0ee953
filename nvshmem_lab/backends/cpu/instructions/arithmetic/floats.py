"""Arithmetic in single and double precision.

The approximate instructions are computed as accurately as the host can, so their last bits may
differ from a GPU's.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ...lowering.builder import Value, constant
from ...lowering.step import Step, handles
from . import rounding
from .formats import format_of
from .modifiers import flush, flush_rounded, limit, modified_extreme
from .rounding import MODES, ROUNDINGS, negate

_LIBM = {"sin": "sinf", "cos": "cosf", "lg2": "log2f", "ex2": "exp2f", "tanh": "tanhf"}


def _sources(step: Step) -> list[Value]:
    return [flush(step, value) for value in step.sources()]


def _write(step: Step, value: Value) -> None:
    step.write(limit(step, flush(step, value)))


def _write_rounded(step: Step, compute: Callable[..., Value], *terms: Value) -> None:
    step.write(limit(step, flush_rounded(step, format_of(terms[0]), compute, *terms)))


def _direction(step: Step) -> str:
    """The rounding mode, unless it is the host's own."""
    return step.pick(*MODES[1:])


@handles(f"add|sub {ROUNDINGS}? ftz? sat? f32", f"add|sub {ROUNDINGS}? f64")
def add_or_subtract(step: Step) -> None:
    ir, (a, b) = step.ir, _sources(step)
    if mode := _direction(step):
        sign = constant(a.type, 1 if step.name == "add" else -1)
        _write(step, rounding.multiply_add(ir, mode, b, sign, a))
    else:
        _write(step, ir.binary(f"f{step.name}", a, b))


@handles(f"mul {ROUNDINGS}? ftz? sat? f32", f"mul {ROUNDINGS}? f64")
def multiply(step: Step) -> None:
    ir, mode, (a, b) = step.ir, _direction(step), _sources(step)

    def product(a: Value) -> Value:
        return rounding.multiply(ir, mode, a, b) if mode else ir.binary("fmul", a, b)

    _write_rounded(step, product, a)


@handles(f"fma|mad {ROUNDINGS} ftz? sat? f32", f"fma|mad {ROUNDINGS} f64")
def multiply_add(step: Step) -> None:
    ir, mode, (a, b, c) = step.ir, _direction(step), _sources(step)

    def fused(a: Value, c: Value) -> Value:
        return rounding.multiply_add(ir, mode, a, b, c) if mode else ir.intrinsic("fma", a, b, c)

    _write_rounded(step, fused, a, c)


def _quotient(step: Step, a: Value, b: Value) -> Value:
    mode = _direction(step)
    return rounding.divide(step.ir, mode, a, b) if mode else step.ir.binary("fdiv", a, b)


def _write_quotient(step: Step, a: Value, b: Value) -> None:
    _write_rounded(step, lambda dividend: _quotient(step, dividend, b), a)


@handles(f"div {ROUNDINGS}|full ftz? f32", f"div {ROUNDINGS} f64")
def divide(step: Step) -> None:
    _write_quotient(step, *_sources(step))


@handles("div approx ftz? f32")
def divide_quickly(step: Step) -> None:
    """The GPU multiplies by the reciprocal, and takes a subnormal one for zero."""
    ir, (a, b) = step.ir, _sources(step)
    is_huge = ir.compare("ogt", ir.intrinsic("fabs", b), 2.0**126)
    _write_quotient(step, a, ir.select(is_huge, ir.binary("fmul", b, math.inf), b))


@handles(f"rcp {ROUNDINGS}|approx ftz? f32")
def reciprocal(step: Step) -> None:
    _write_quotient(step, constant("float", 1), *_sources(step))


@handles(f"rcp {ROUNDINGS} ftz? f64")
def reciprocal_of_double(step: Step) -> None:
    """The GPU keeps subnormals here even under .ftz."""
    step.write(_quotient(step, constant("double", 1), step.read(1)))


@handles(f"sqrt {ROUNDINGS}|approx ftz? f32", f"sqrt {ROUNDINGS} f64")
def square_root(step: Step) -> None:
    ir, mode, (a,) = step.ir, _direction(step), _sources(step)
    step.write(rounding.square_root(ir, mode, a) if mode else ir.intrinsic("sqrt", a))


@handles("rsqrt approx ftz? f32", "rsqrt approx f64")
def reciprocal_square_root(step: Step) -> None:
    step.write(step.ir.binary("fdiv", 1, step.ir.intrinsic("sqrt", *_sources(step))))


@handles("rcp|rsqrt approx ftz f64")
def first_guess(step: Step) -> None:
    """The seed of an iteration: only the upper words of the operand and the result count."""
    ir, a = step.ir, _upper_word(step, *_sources(step))
    divisor = a if step.name == "rcp" else ir.intrinsic("sqrt", a)
    _write(step, _upper_word(step, ir.binary("fdiv", 1, divisor)))


def _upper_word(step: Step, value: Value) -> Value:
    ir = step.ir
    return ir.cast("bitcast", ir.binary("and", ir.as_integer(value), -1 << 32), "double")


def transcendental(step: Step, a: Value) -> Value:
    return step.ir.call(_LIBM[step.name], "float", a)


@handles("sin|cos|lg2|ex2 approx ftz? f32", "tanh approx f32")
def approximate(step: Step) -> None:
    _write(step, transcendental(step, *_sources(step)))


@handles("abs|neg ftz? f32", "abs|neg f64")
def change_sign(step: Step) -> None:
    (a,) = _sources(step)
    step.write(step.ir.intrinsic("fabs", a) if step.name == "abs" else negate(step.ir, a))


@handles("copysign f32|f64")
def copy_sign(step: Step) -> None:
    step.write(step.ir.intrinsic("copysign", step.read(2), step.read(1)))


@handles("min|max ftz? NaN? f32", "min|max ftz? NaN? xorsign abs f32", "min|max f64")
def extreme(step: Step) -> None:
    step.write(modified_extreme(step, *_sources(step)))


@handles("testp finite|infinite|number|notanumber|normal|subnormal f32|f64")
def classify(step: Step) -> None:
    ir, size = step.ir, step.ir.intrinsic("fabs", step.read(1))
    if step.has("number", "notanumber"):
        step.write(ir.compare("ord" if step.has("number") else "uno", size, size))
    elif step.has("finite", "infinite"):
        step.write(ir.compare("olt" if step.has("finite") else "oeq", size, math.inf))
    else:
        is_small = ir.compare("olt", size, format_of(size).smallest_normal)
        result = ir.binary("and", is_small, ir.compare("one", size, 0))
        if step.has("normal"):  # PTX counts zero as normal
            result = ir.binary("xor", result, ir.compare("olt", size, math.inf))
        step.write(result)
