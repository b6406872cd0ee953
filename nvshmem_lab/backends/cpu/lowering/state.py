"""The data that every part of a function's lowering shares."""

from __future__ import annotations

from ....compiler.ptx.syntax import Function, Instruction
from .builder import Builder
from .context import Context
from .plan import Plan


class FunctionState:
    """A function's source, its IR so far, and the instruction that is being lowered.

    `ir` holds the body. `head` holds what runs once, before any thread.
    """

    def __init__(self, source: Function, plan: Plan) -> None:
        self.source, self.plan = source, plan
        self.flow = plan.flows[source.name]
        self.ir = Builder(plan.declarations)
        self.head = Builder(plan.declarations, "h")
        self.context = Context(self.ir, self.head)
        self.resume_labels: list[str] = []
        self.block = self.flow.blocks[0]
        self.instruction = Instruction("", (), ())
        self.position = 0  # of `instruction` in `block`

    @property
    def suspends(self) -> bool:
        return self.source.name in self.plan.suspending

    @property
    def site(self) -> int:
        return self.plan.site(self.instruction.place)
