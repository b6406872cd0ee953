"""Calls: to the module's own functions, to the runtime, and through pointers."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence

from ....compiler.frontend.demangle import demangle
from ....compiler.ptx import effects
from ....compiler.ptx.syntax import Group, Operand, Symbol
from ..layout import C
from ..lowering import frames
from ..lowering.addresses import copy_bytes
from ..lowering.builder import Value, constant
from ..lowering.context import BLOCK, NEXT_FRAME, THREAD, status
from ..lowering.externals import SLEEP, External, external
from ..lowering.latches import digest
from ..lowering.refused import Refused
from ..lowering.step import Step, handles


class _Call:
    """A call instruction's callee, arguments and results."""

    def __init__(self, step: Step) -> None:
        self.step, self.ir, self.function = step, step.ir, step.function
        self.callee = effects.callee(step.instruction)
        position = step.operands.index(self.callee)
        lists = [each.items for each in step.operands[position:] if isinstance(each, Group)]
        self.results = step.parts(0) if position else ()
        self.arguments = lists[0] if lists else ()

    def place(self, operand: Operand) -> tuple[Value, int]:
        size = self.function.addresses.size_of(operand)
        found = self.function.addresses.parameter(operand)
        assert found
        return found[1], size

    def scalars(self) -> list[Value]:
        """The arguments, each extended to 64 bits."""
        places = map(self.place, self.arguments)
        return [
            self.ir.resize(self.ir.load(f"i{8 * size}", pointer), 64) for pointer, size in places
        ]

    def give(self, value: Value) -> None:
        for pointer, size in map(self.place, self.results):
            self.ir.store(self.ir.resize(value, 8 * size), pointer)

    def pass_arguments(self) -> None:
        places = list(map(self.place, self.arguments))
        result_size = sum(map(self.function.addresses.size_of, self.results))
        offsets = frames.parameter_offsets(result_size, [size for _, size in places])
        for (pointer, size), offset in zip(places, offsets, strict=False):
            copy_bytes(self.ir, self.ir.offset(NEXT_FRAME, offset), pointer, size)

    def take_results(self) -> None:
        for pointer, size in map(self.place, self.results):
            copy_bytes(self.ir, pointer, self.ir.offset(NEXT_FRAME, frames.RESULT), size)


@handles("call uni?")
def call(step: Step) -> None:
    site, plan = _Call(step), step.function.plan
    name = site.callee.name if isinstance(site.callee, Symbol) else None
    if name in _FIELDS:
        site.give(step.function.context.field(_FIELDS[name], "i32"))
        return
    if name in _INTRINSICS and plan.is_trusted:
        _INTRINSICS[name](site)
        return
    if name is None:
        site.pass_arguments()
        _invoke(step, lambda: _call_through_pointer(site))
    elif name in plan.functions:
        site.pass_arguments()
        _invoke(step, lambda: _call_directly(step, name))
    elif target := external(name):
        _call_runtime(step, target, site.scalars())
    else:
        raise Refused(f"to {demangle(name)}")
    site.take_results()


@handles("nanosleep u32")
def nanosleep(step: Step) -> None:
    _call_runtime(step, SLEEP, [step.ir.resize(step.read(0), 64)])


def _call_runtime(step: Step, target: External, arguments: Sequence[Value]) -> None:
    function, variant = step.function, target.variant
    if function.plan.is_checked:
        is_used = target.entry == "call_signal_wait" and _is_result_used(step)
        if is_used or function.latches.polls_with(step.instruction):
            variant |= 1 << (24 + C.F_POLLS)
        identity = constant("i64", zlib.crc32(target.entry.encode()) << 32 ^ target.variant)
        function.context.tell("result", digest(step.ir, [identity, *arguments]))
    values = [constant("i64", variant), *arguments]
    for value, offset in zip(values, frames.parameter_offsets(0, [8] * len(values)), strict=False):
        step.ir.store(value, NEXT_FRAME, offset)
    _invoke(step, lambda: _call_directly(step, target.entry))


def _is_result_used(step: Step) -> bool:
    block, flow = step.function.block, step.function.flow
    position = block.instructions.index(step.instruction) + 1
    loads = [
        each for each in block.instructions[position : position + 1] if "param" in each.modifiers
    ]
    return any(
        flow.live_around(block, position + 1).intersection(effects.written(each)) for each in loads
    )


def _invoke(step: Step, emit_call: Callable[[], Value]) -> None:
    """Emit a call. If the callee suspends, so does the caller, which calls it again to resume."""
    function, ir = step.function, step.ir
    ir.store(constant("i32", 0), NEXT_FRAME, frames.RESUME)
    function.introduce()
    if not function.plan.suspends(step.instruction):
        function.leave_unless_ready(emit_call())
        return
    live = function.save_for_call()
    again, pausing, done = (ir.new_label() for _ in range(3))
    ir.jump(again)
    ir.begin(again)
    outcome = emit_call()
    ir.branch(ir.compare("eq", outcome, status("READY")), done, pausing)
    ir.begin(pausing)
    function.pause(outcome, live)
    ir.jump(again)
    ir.begin(done)
    function.latches.note_resumption()


def _call_directly(step: Step, name: str) -> Value:
    return step.ir.call(name, "i32", BLOCK, THREAD, NEXT_FRAME)


def _call_through_pointer(site: _Call) -> Value:
    """Only a function whose address the module takes, and whose parameters fit, can be called."""
    ir, plan = site.ir, site.function.plan
    size_of = site.function.addresses.size_of
    results, arguments = list(map(size_of, site.results)), list(map(size_of, site.arguments))
    labels = {
        name: ir.new_label()
        for name in plan.pointed_to
        if [each.size for each in plan.functions[name].results] == results
        and [each.size for each in plan.functions[name].parameters] == arguments
    }
    unknown, joined, outcomes = ir.new_label(), ir.new_label(), []
    cases = {plan.variables.addresses[name]: label for name, label in labels.items()}
    ir.switch(site.step.read(site.callee, "u64"), cases, unknown)
    for name, label in labels.items():
        ir.begin(label)
        outcomes.append((_call_directly(site.step, name), label))
        ir.jump(joined)
    ir.begin(unknown)
    site.function.context.native("fail", "i64", C.BAD_FUNCTION)
    ir.jump(joined)
    ir.begin(joined)
    return ir.phi(*outcomes, (status("STOP"), unknown))


def _call_host(site: _Call) -> None:
    target, *arguments = site.scalars()
    pointer = site.ir.cast("inttoptr", target, "ptr")
    site.give(site.ir.emit("i64", f"call i64 {pointer.ref}({', '.join(map(str, arguments))})"))


def _stop(site: _Call) -> None:
    site.function.shell.leave(C.STOP)
    site.function.unreachable()


_FIELDS = {"nvlab_my_pe": "Pe.rank", "nvlab_n_pes": "Pe.pes"}

# See runtime/host.cuh.
_INTRINSICS: dict[str, Callable[[_Call], None]] = {
    "nvlab_block": lambda site: site.give(BLOCK),
    "nvlab_thread": lambda site: site.give(THREAD),
    "nvlab_yield": lambda site: site.function.suspend(C.POLL),
    "nvlab_stop": _stop,
    "nvlab_host": _call_host,
}
