"""Branches, and the ways a thread ends."""

from __future__ import annotations

from ....compiler.ptx.syntax import Operand, Symbol
from ..layout import C
from ..lowering.failures import CannotLower
from ..lowering.handlers import InstructionContext, handles


@handles("bra uni?")
def branch(inst: InstructionContext) -> None:
    inst.ir.jump(inst.function.label_of(_name(inst.operands[0])))
    inst.function.unreachable()


@handles("brx idx uni?")
def indexed_branch(inst: InstructionContext) -> None:
    function = inst.function
    names = function.source.label_lists.get(_name(inst.operands[1]))
    if not names:
        raise CannotLower("without a list of targets")
    labels = dict(enumerate(map(function.label_of, names)))
    inst.ir.switch(inst.read(0, "u32"), labels, beyond := inst.ir.new_label())
    inst.ir.begin(beyond)
    trap(inst)


@handles("ret uni?", "exit")
def end(inst: InstructionContext) -> None:
    convention = inst.function.convention
    convention.leave(C.DONE if inst.name == "exit" else convention.returned)
    inst.function.unreachable()


@handles("trap", "brkpt")
def trap(inst: InstructionContext) -> None:
    inst.function.fail(C.TRAP)
    inst.function.unreachable()


def _name(operand: Operand) -> str:
    if not isinstance(operand, Symbol):
        raise CannotLower("to something that is no label")
    return operand.name
