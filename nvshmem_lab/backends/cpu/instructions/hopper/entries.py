"""How an instruction calls a function of runtime/hopper/."""

from __future__ import annotations

from .....compiler.ptx.syntax import Address, Operand
from ...layout import C
from ...lowering import frames
from ...lowering.builder import Value, constant
from ...lowering.context import NEXT_FRAME
from ...lowering.failures import CannotLower
from ...lowering.handlers import InstructionContext
from ..calls import call_runtime

COMBINATIONS = {
    "add": C.SUM,
    "min": C.LEAST,
    "max": C.GREATEST,
    "inc": C.INCREMENT,
    "dec": C.DECREMENT,
    "and": C.BIT_AND,
    "or": C.BIT_OR,
    "xor": C.BIT_XOR,
}


def call(inst: InstructionContext, name: str, *arguments: Value | int) -> Value:
    """The function's first parameter says whether a check leaves shared memory out."""
    unseen = C.IS_UNSEEN if inst.function.analysis.ignores_shared_races else 0
    wide = [
        constant("i64", each) if isinstance(each, int) else inst.ir.resize(each, 64)
        for each in arguments
    ]
    call_runtime(inst, f"call_{name}", [constant("i64", unseen), *wide])
    return inst.ir.load("i64", NEXT_FRAME, frames.RESULT)


def tell_checker(inst: InstructionContext, name: str, *arguments: Value | int) -> None:
    """For what has no effect unless the launch is checked."""
    if inst.function.analysis.is_checked:
        call(inst, name, *arguments)


def address(inst: InstructionContext, operand: Operand, is_shared: bool) -> Value:
    """The generic address of an operand, which is in the shared state space or else generic."""
    if not isinstance(operand, Address):
        raise CannotLower("with an address of this kind")
    return inst.function.addresses.in_space(operand, is_shared)


def combination(inst: InstructionContext) -> int:
    return int(COMBINATIONS.get(inst.pick(*COMBINATIONS), C.REPLACE))
