"""Arithmetic on numbers of several words, through the carry flag."""

from __future__ import annotations

from ...lowering.builder import Value, constant
from ...lowering.handlers import InstructionContext, handles
from .integers import product
from .words import invert

_WORDS = "s32|s64|u32|u64"


@handles(f"add cc {_WORDS}", f"addc cc? {_WORDS}")
def add(inst: InstructionContext) -> None:
    _add(inst, inst.read(1), inst.read(2))


@handles(f"sub cc {_WORDS}", f"subc cc? {_WORDS}")
def subtract(inst: InstructionContext) -> None:
    """The GPU adds the complement, so its flag is set when there is no borrow."""
    _add(inst, inst.read(1), invert(inst.ir, inst.read(2)), first_carry=1)


@handles(f"mad lo|hi cc {_WORDS}", f"madc lo|hi cc? {_WORDS}")
def multiply_add(inst: InstructionContext) -> None:
    _add(inst, product(inst), inst.read(3))


def _add(inst: InstructionContext, a: Value, b: Value, first_carry: int = 0) -> None:
    ir = inst.ir
    carry = inst.carry if inst.name.endswith("c") else constant("i1", first_carry)
    partial = ir.binary("add", a, b)
    total = ir.binary("add", partial, ir.resize(carry, a.bits))
    inst.write(total)
    if inst.has("cc"):
        inst.carry = ir.binary(
            "or", ir.compare("ult", partial, a), ir.compare("ult", total, partial)
        )
