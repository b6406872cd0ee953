"""Lowers one function's body, as a state machine that can be suspended and resumed."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ....compiler.ptx.flow import Block
from ....compiler.ptx.literals import bits_in
from ....compiler.ptx.syntax import (
    Constant,
    FloatBits,
    Function,
    Instruction,
    Negated,
    Operand,
    Register,
    Symbol,
    bits_of,
)
from ..layout import C
from .addresses import Addresses
from .builder import Builder, Value, constant
from .context import SAVED, Context, status
from .latches import Latches
from .plan import Plan
from .shells import DeviceShell, KernelShell, Shell
from .special_registers import special_register
from .step import Refused, Step, handler_for


@functools.cache
def llvm_type(ptx_type: str) -> str:
    return {"f32": "float", "f64": "double"}.get(ptx_type) or f"i{bits_of(ptx_type)}"


class FunctionLowering:
    """Registers are stack slots, which LLVM turns into values. `head` runs before any thread."""

    def __init__(self, source: Function, plan: Plan) -> None:
        self.source, self.plan = source, plan
        self.flow = plan.flows[source.name]
        self.ir: Builder = Builder(plan.declarations)
        self.head: Builder = Builder(plan.declarations, "h")
        self.context = Context(self.ir, self.head)
        self.shell: Shell = (KernelShell if source.is_kernel else DeviceShell)(self)
        self.frame = self.shell.frame
        self.addresses = Addresses(self)
        self.latches = Latches(self)
        self.resume_labels: list[str] = []
        self.block = self.flow.blocks[0]
        self.instruction = Instruction("", (), ())
        self._position = 0
        self._registers: dict[Register, Value] = {}
        self._unsaved = self.flow.unsaved(plan.suspends) if self.suspends else {}

    @property
    def suspends(self) -> bool:
        return self.source.name in self.plan.suspending

    @property
    def site(self) -> int:
        return self.plan.site(self.instruction.place)

    def lower(self) -> str:
        """Raises Refused, with `instruction` set to the one at fault."""
        self.ir.begin("body")
        self.addresses.set_up_locals()
        self.ir.jump("block0")
        for block in self.flow.blocks:
            self._lower_block(block)
        self.latches.finish()
        return self.shell.text()

    def read(self, operand: Operand, ptx_type: str) -> Value:
        if isinstance(operand, Register):
            value = self.ir.emit(
                llvm_type(operand.type), f"load {llvm_type(operand.type)}, {self._home(operand)}"
            )
        elif isinstance(operand, Negated):
            value = self.ir.binary("xor", self.read(operand.predicate, "pred"), 1)
        elif isinstance(operand, Constant | FloatBits):
            value = constant(f"i{bits_of(ptx_type)}", bits_in(operand, ptx_type))
        elif isinstance(operand, Symbol):
            value = special_register(self, operand.name) or self.addresses.of_symbol(operand)
        else:
            raise Refused("with operands of this kind")
        return self._as(value, llvm_type(ptx_type), signed=False)

    def write(self, operand: Operand, value: Value, signed: bool = False) -> None:
        if isinstance(operand, Register):
            self.ir.statement(
                f"store {self._as(value, llvm_type(operand.type), signed)}, {self._home(operand)}"
            )
        elif operand != Symbol("_"):
            raise Refused("with a destination of this kind")

    def introduce(self) -> None:
        """Tell the runtime which thread is at which line."""
        self.shell.publish_index()
        if self.site:
            self.context.tell("site", self.site)

    def fail(self, problem: int) -> None:
        """Ends the current basic block."""
        self.introduce()
        self.context.native("fail", "i64", problem)
        self.shell.leave(C.STOP)

    def suspend(self, why: int) -> None:
        """Give way to the other threads. What is emitted next runs when this one resumes."""
        live = self.flow.live_around(self.block, self._position + 1)
        self.save(live & self._unsaved[self.instruction])
        if why == C.SYNC and self.source.is_kernel and self.site < 1 << 16:
            self.pause(why, live, self.site)
        else:
            self.introduce()
            self.pause(why, live)
        self.latches.note_resumption()

    def save_for_call(self) -> set[Register]:
        """Save what a call that may suspend needs again, and return those registers."""
        live = self.flow.live_around(self.block, self._position)
        self.save(live & self._unsaved[self.instruction])
        return live

    def save(self, registers: Iterable[Register]) -> None:
        for register in sorted(registers, key=lambda register: register.name):
            self.ir.store(self.read(register, register.type), SAVED, self._slot(register))

    def pause(self, why: Value | int, restored: Iterable[Register], site: int = 0) -> None:
        self.resume_labels.append(self.ir.new_label())
        self.shell.leave(why, resume_at=site << 16 | len(self.resume_labels))
        self.ir.begin(self.resume_labels[-1])
        for register in sorted(restored, key=lambda register: register.name):
            self.write(
                register, self.ir.load(llvm_type(register.type), SAVED, self._slot(register))
            )

    def leave_unless_ready(self, outcome: Value) -> None:
        """Pass on the fault or the `exit` of a function that cannot suspend."""
        leaving, staying = self.ir.new_label(), self.ir.new_label()
        self.ir.branch(
            self.ir.compare("ne", outcome, status("READY")), leaving, staying, is_rare=True
        )
        self.ir.begin(leaving)
        self.shell.leave(outcome)
        self.ir.begin(staying)

    def label_of(self, name: str) -> str:
        if name not in self.flow.labels:
            raise Refused(f"to {name}, which is no label")
        return self.latches.edge(self.block, self.flow.labels[name])

    def unreachable(self) -> None:
        """After a terminator, whatever is emitted next still needs a basic block."""
        self.ir.begin(self.ir.new_label())

    def _lower_block(self, block: Block) -> None:
        self.block = block
        self.ir.begin(f"block{block.number}")
        self.latches.note_entry(block)
        for self._position, self.instruction in enumerate(block.instructions):
            self._lower_instruction(self.instruction)
        if block.falls_through and block.successors:
            self.ir.jump(self.latches.edge(block, block.successors[-1]))
        elif block.falls_through:
            self.shell.leave(self.shell.returned)
        else:
            self.ir.statement("unreachable")

    def _lower_instruction(self, instruction: Instruction) -> None:
        handler = handler_for(instruction.name, instruction.modifiers)
        if handler is None:
            raise Refused
        try:
            if instruction.guard is None:
                handler(Step(self, instruction))
            else:
                with self.ir.when(self.read(instruction.guard, "pred")):
                    handler(Step(self, instruction))
        except (IndexError, ValueError) as error:  # too few operands, or too many
            raise Refused("with these operands") from error

    def _home(self, register: Register) -> Value:
        if register not in self._registers:
            self._registers[register] = self.head.emit("ptr", f"alloca {llvm_type(register.type)}")
        return self._registers[register]

    def _slot(self, register: Register) -> int:
        nbytes = max(1, bits_of(register.type) // 8)
        return self.shell.saved.slot(register, nbytes, min(nbytes, 8))

    def _as(self, value: Value, wanted: str, signed: bool) -> Value:
        if value.type == wanted:
            return value
        return self.ir.cast(
            "bitcast", self.ir.resize(value, Value(wanted, "").bits, signed), wanted
        )
