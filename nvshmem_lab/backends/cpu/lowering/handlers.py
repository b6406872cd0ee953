"""One instruction as its handler sees it, and the table of handlers."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable

from ....compiler.ptx.syntax import CARRY, Instruction, Operand, OperandGroup, is_type
from .builder import Builder, Value
from .forms import Form
from .function import FunctionLowering


class InstructionContext:
    """An instruction that is being lowered, with access to its operands.

    Operands are given by position, with the destination at 0, or as themselves.

    f32 and f64 are read as LLVM's `float` and `double`, pred as `i1`, and every other type as an
    integer of its width. The instruction's guard has been dealt with.
    """

    def __init__(self, function: FunctionLowering, instruction: Instruction) -> None:
        self.function = function
        self.instruction = instruction
        self.ir: Builder = function.ir
        self.name = instruction.name
        self.operands = instruction.operands
        self.types = _types(instruction.modifiers)

    @property
    def type(self) -> str:
        """The last type among the modifiers."""
        return self.types[-1]

    def has(self, *modifiers: str) -> bool:
        """Whether it has any of these."""
        return bool(self.pick(*modifiers))

    def pick(self, *modifiers: str) -> str:
        """The one of these that it has, or ""."""
        return next((each for each in self.instruction.modifiers if each in modifiers), "")

    def parts(self, position: int) -> tuple[Operand, ...]:
        """The members of a vector {a, b} or a pair a|b, or else the operand alone."""
        operand = self.operands[position]
        return operand.items if isinstance(operand, OperandGroup) else (operand,)

    def read(self, operand: int | Operand, ptx_type: str = "") -> Value:
        """A register that is wider than the type gives its low bits."""
        return self.function.read(self._operand(operand), ptx_type or self.type)

    def sources(self, ptx_type: str = "") -> list[Value]:
        """Every operand but the first."""
        return [self.read(operand, ptx_type) for operand in self.operands[1:]]

    def write(self, value: Value, operand: int | Operand = 0, signed: bool = False) -> None:
        """`signed` says how to extend the value if the register is wider."""
        self.function.write(self._operand(operand), value, signed)

    @property
    def carry(self) -> Value:
        return self.read(CARRY, "pred")

    @carry.setter
    def carry(self, value: Value) -> None:
        self.write(value, CARRY)

    def _operand(self, operand: int | Operand) -> Operand:
        return self.operands[operand] if isinstance(operand, int) else operand


Handler = Callable[[InstructionContext], None]

HANDLERS: dict[str, list[tuple[Form, Handler]]] = defaultdict(list)


def handles(*forms: str) -> Callable[[Handler], Handler]:
    """Register a handler for exactly these forms; see `forms`."""

    def register(handler: Handler) -> Handler:
        for form in map(Form.parse, forms):
            for name in form.names:
                HANDLERS[name].append((form, handler))
        return handler

    return register


@functools.cache
def handler_for(name: str, modifiers: tuple[str, ...]) -> Handler | None:
    return next((each for form, each in HANDLERS.get(name, ()) if form.accepts(modifiers)), None)


@functools.cache
def _types(modifiers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(is_type, modifiers))
