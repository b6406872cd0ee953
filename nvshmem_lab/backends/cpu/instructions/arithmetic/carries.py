"""Arithmetic on numbers of several words, through the carry flag."""

from __future__ import annotations

from ...lowering.builder import Value, constant
from ...lowering.step import Step, handles
from .integers import product
from .words import invert

_WORDS = "s32|s64|u32|u64"


@handles(f"add cc {_WORDS}", f"addc cc? {_WORDS}")
def add(step: Step) -> None:
    _add(step, step.read(1), step.read(2))


@handles(f"sub cc {_WORDS}", f"subc cc? {_WORDS}")
def subtract(step: Step) -> None:
    """The GPU adds the complement, so its flag is set when there is no borrow."""
    _add(step, step.read(1), invert(step.ir, step.read(2)), first_carry=1)


@handles(f"mad lo|hi cc {_WORDS}", f"madc lo|hi cc? {_WORDS}")
def multiply_add(step: Step) -> None:
    _add(step, product(step), step.read(3))


def _add(step: Step, a: Value, b: Value, first_carry: int = 0) -> None:
    ir = step.ir
    carry = step.carry if step.name.endswith("c") else constant("i1", first_carry)
    partial = ir.binary("add", a, b)
    total = ir.binary("add", partial, ir.resize(carry, a.bits))
    step.write(total)
    if step.has("cc"):
        step.carry = ir.binary(
            "or", ir.compare("ult", partial, a), ir.compare("ult", total, partial)
        )
