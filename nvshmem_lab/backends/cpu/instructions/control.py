"""Branches, and the ways a thread ends."""

from __future__ import annotations

from ....compiler.ptx.syntax import Operand, Symbol
from ..layout import C
from ..lowering.refused import Refused
from ..lowering.step import Step, handles


@handles("bra uni?")
def branch(step: Step) -> None:
    step.ir.jump(step.function.label_of(_name(step.operands[0])))
    step.function.unreachable()


@handles("brx idx uni?")
def indexed_branch(step: Step) -> None:
    function = step.function
    names = function.source.label_lists.get(_name(step.operands[1]))
    if not names:
        raise Refused("without a list of targets")
    labels = dict(enumerate(map(function.label_of, names)))
    step.ir.switch(step.read(0, "u32"), labels, beyond := step.ir.new_label())
    step.ir.begin(beyond)
    trap(step)


@handles("ret uni?", "exit")
def end(step: Step) -> None:
    shell = step.function.shell
    shell.leave(C.DONE if step.name == "exit" else shell.returned)
    step.function.unreachable()


@handles("trap", "brkpt")
def trap(step: Step) -> None:
    step.function.fail(C.TRAP)
    step.function.unreachable()


def _name(operand: Operand) -> str:
    if not isinstance(operand, Symbol):
        raise Refused("to something that is no label")
    return operand.name
