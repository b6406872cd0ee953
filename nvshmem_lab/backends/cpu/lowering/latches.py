"""What happens each time a thread goes round a loop.

An ordinary loop only looks whether the launch has been cancelled. A polling loop lets the other
threads run, and tells the scheduler whether this turn differed from the last.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from ....compiler.ptx import effects
from ....compiler.ptx.flow import Block
from ....compiler.ptx.syntax import Address, Instruction, bits_of, is_type
from ..layout import C
from .addresses import Addresses
from .builder import Builder, Value, constant
from .context import FRAME
from .emitter import FunctionEmitter
from .failures import CannotLower
from .loops import Loop
from .uses import ValueUses

# A loop that is getting somewhere, such as a retried compare-and-swap, need not yield every time.
_TURNS_PER_YIELD = 16
_MIXER = 0x9E3779B97F4A7C15


class LoopLatches:
    """The latch of each loop of a function: the block that its back edges go through."""

    def __init__(
        self, function: FunctionEmitter, addresses: Addresses, uses: ValueUses | None
    ) -> None:
        self._function, self._ir = function, function.ir
        self._addresses = addresses
        loops = function.analysis.loops[function.source.name]
        self._by_header = {loop.header: loop for loop in loops}
        self._polling = {block for loop in loops if loop.is_polling for block in loop.blocks}
        self._after_polling = {
            s for block in self._polling for s in block.successors
        } - self._polling
        opaque = uses.opaque_spins if uses else []
        self._after_opaque_spins = {
            s
            for loop in opaque
            for block in loop.blocks
            for s in block.successors
            if s not in loop.blocks
        }

    @property
    def may_be_polling(self) -> bool:
        """Whether the present instruction may be inside a polling loop, its callers' included."""
        function = self._function
        is_called = not function.source.is_kernel
        return function.block in self._polling or (is_called and function.analysis.has_polling)

    def edge(self, source: Block, target: Block) -> str:
        loop = self._by_header.get(target)
        return (
            f"latch{target.number}" if loop and source in loop.blocks else f"block{target.number}"
        )

    def note_entry(self, block: Block) -> None:
        if block in self._after_polling:
            self.note_resumption()
        if block in self._after_opaque_spins:
            # The checker cannot tell which updates the loop needed, so the other threads look at
            # the flag before this one can update it again.
            self._function.context.set_thread_field("request", C.SLEEPING)
            self._yield_before(block)

    def note_resumption(self) -> None:
        """Count getting past a wait as progress, unless the thread may come round to it again."""
        if not self.may_be_polling and not self._function.analysis.is_runtime:
            self._function.convention.note_progress()

    def finish(self) -> None:
        function = self._function
        for header, loop in self._by_header.items():
            ends = [
                b.instructions[-1] for b in loop.blocks if header in b.successors and b.instructions
            ]
            candidates = [loop.poll, *sorted(ends, key=lambda each: each.place or ())]
            function.instruction = next(filter(None, candidates), function.instruction)
            self._ir.begin(f"latch{header.number}")
            if loop.is_polling:
                self._poll(loop)
            else:
                self._compute(loop)

    def _compute(self, loop: Loop) -> None:
        function, stop = self._function, self._ir.new_label()
        if any(
            function.analysis.suspends(each) for block in loop.blocks for each in block.instructions
        ):
            function.convention.note_progress()
        if loop.always_waits:  # so the scheduler gets to look
            self._ir.jump(f"block{loop.header.number}")
            return
        self._ir.branch(
            function.context.must_stop(), stop, f"block{loop.header.number}", is_rare=True
        )
        self._ir.begin(stop)
        function.fail(C.CANCELLED)

    def _poll(self, loop: Loop) -> None:
        function, ir, header = self._function, self._ir, f"block{loop.header.number}"
        slot, state = function.frame.slot(loop, 16), self._digest(loop)
        has_changed = ir.compare("ne", state, ir.load("i64", FRAME, slot))
        turns = ir.binary("add", ir.load("i64", FRAME, slot + 8), 1)
        ir.store(state, FRAME, slot)
        ir.store(turns, FRAME, slot + 8)
        function.context.note_progress_if(ir.binary("or", has_changed, int(loop.is_timed)))
        has_time = ir.compare("ne", ir.binary("urem", turns, _TURNS_PER_YIELD), 0)
        goes_on, pausing = ir.binary("and", has_changed, has_time), ir.new_label()
        ir.branch(goes_on, header, pausing)
        ir.begin(pausing)
        self._describe(loop)
        self._yield_before(loop.header)
        ir.jump(header)

    def _yield_before(self, block: Block) -> None:
        live = self._function.flow.live_in(block)
        self._function.save(live)
        self._function.pause(C.POLL, live)

    def _digest(self, loop: Loop) -> Value:
        return digest(self._ir, [self._function.read_value(each, each.type) for each in loop.state])

    def _describe(self, loop: Loop) -> None:
        """Leave the address that is polled, for the report. An NVSHMEM call has done so itself."""
        function, poll = self._function, loop.poll
        function.publish_position()
        is_mbarrier = poll is not None and poll.name == "mbarrier"
        function.context.set_thread_field("request", C.AT_MBARRIER if is_mbarrier else C.SPINNING)
        if poll and poll.name == "call":
            return
        operand = (
            next((each for each in poll.operands if isinstance(each, Address)), None)
            if poll
            else None
        )
        address: Value | int = 0
        with contextlib.suppress(CannotLower):  # then the poll itself stops the thread
            address = self._addresses.generic(operand, poll) if poll and operand else 0
        function.context.set_thread_field("a", address)
        ptx_type = next(filter(is_type, reversed(poll.modifiers)), "b8") if poll else "b8"
        kind = _kind_of(poll, loop) if poll else "u"
        function.context.set_thread_field("c", ord(kind) << 8 | bits_of(ptx_type) // 8)


def _kind_of(poll: Instruction, loop: Loop) -> str:
    """NumPy's letter for what is polled. A load's type need not tell, but its readers' do."""
    loaded = set(effects.written(poll))
    instructions = (each for block in loop.blocks for each in block.instructions)
    users = [poll, *(each for each in instructions if loaded.intersection(effects.read(each)))]
    letters = {name[0] for each in users for name in each.modifiers if is_type(name)}
    return "f" if "f" in letters else "i" if "s" in letters else "u"


def digest(ir: Builder, values: Iterable[Value]) -> Value:
    """64 bits that all but certainly differ if the values do."""
    total = constant("i64", 0)
    for value in values:
        mixed = ir.binary("mul", ir.binary("xor", total, ir.resize(value, 64)), _MIXER)
        total = ir.intrinsic("fshl", mixed, mixed, 29)
    return total
