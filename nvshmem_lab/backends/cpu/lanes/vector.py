"""The vector half of a vector form: each phase of a kernel, for a group at a time."""

from __future__ import annotations

from ....compiler.ptx.flow import Block
from ....compiler.ptx.syntax import Instruction, Register
from ..instructions import control, memory, threads
from ..layout import C
from ..lowering.body import handle
from ..lowering.builder import Value, constant
from ..lowering.failures import CannotLower
from ..lowering.function import FunctionLowering
from ..lowering.handlers import InstructionContext, handler_for
from .accesses import GroupAccess
from .builder import MASK, LaneBuilder
from .groups import ALIVE, STARTING, GroupConvention
from .phases import BlockSegment, LaneExit, Phase, ProgramPoint, written_in
from .registers import PhaseRegisters
from .scalar import ScalarLowering
from .shuffles import shuffle

# With no more lanes than this in a loop, scalar code is faster.
_FEW_LANES = 2


class VectorLowering(FunctionLowering):
    """A kernel as its handlers see it in lanes. `scalar` is the other half, already lowered."""

    ir: LaneBuilder
    convention: GroupConvention

    def __init__(self, scalar: ScalarLowering) -> None:
        self._scalar = scalar
        super().__init__(scalar.source, scalar.analysis)
        self._phase_registers: PhaseRegisters
        self._waiting: dict[Block, Value] = {}  # for each segment, where its next lanes are kept
        self._guard: Value | None = None

    def new_builder(self) -> LaneBuilder:
        return LaneBuilder(self.analysis.declarations)

    def new_convention(self) -> GroupConvention:
        return GroupConvention(self, self._scalar.convention)

    def read_register(self, register: Register) -> Value:
        return self._phase_registers.read(register)

    def write_register(self, register: Register, value: Value) -> None:
        if self._guard:
            value = self.ir.select(self._guard, value, self.read_register(register))
        self._phase_registers.write(register, value)

    def lower_phase(self, phase: Phase) -> None:
        ir, resume_at = self.ir, self._scalar.after_barrier.get(phase.start, 0)
        if phase.passes_warp_wait:
            resume_at = C.FOR_WHOLE_WARP | self._scalar.after_hand_over[phase.start]
        saved = self.flow.live_around(*phase.start) if resume_at else set()
        self._phase_registers = PhaseRegisters(ir, self.head, self.convention, phase, saved)
        self._waiting = {each: self.head.emit("ptr", f"alloca {MASK}") for each in phase.segments}
        labels = [ir.new_label() for _ in phase.segments]
        for segment, following in zip(phase.segments, [*labels[1:], "turn_ends"], strict=True):
            ir.begin(labels[segment.number])
            self._lower_segment(segment)
            for head in segment.loop_heads:
                self._repeat_loop(head, labels[head.number])
            ir.jump(following)
        self.convention.phases[resume_at] = ir.new_label()
        ir.begin(self.convention.phases[resume_at])
        self._phase_registers.initialise()
        for segment in phase.segments:
            ir.store(constant(MASK, 0) if segment.number else STARTING, self._waiting[segment])
        ir.jump(labels[0])

    def _lower_segment(self, segment: BlockSegment) -> None:
        ir, lanes = self.ir, self._alive(self.ir.load(MASK, self._waiting[segment]))
        ir.store(constant(MASK, 0), self._waiting[segment])
        running, skipped, done = (ir.new_label() for _ in range(3))
        ir.branch(ir.compare("ne", lanes, 0), running, skipped)
        ir.begin(running)
        self.block = segment.start.block
        for instruction in segment.instructions:
            lanes = self._lower_instruction(instruction, lanes)
        if segment.ending is LaneExit.BRANCH:
            self._branch(segment, lanes)
        elif segment.ending is LaneExit.BARRIER:
            self._suspend(lanes, segment.end, C.SYNC, self._scalar.after_barrier[segment.end])
        elif segment.ending is LaneExit.WARP_WAIT:
            self._wait_for_warp(lanes, segment.end)
        else:
            self._hand_over(lanes, segment.end)
        self._phase_registers.end_segment()
        ir.jump(done)
        ir.begin(skipped)
        self._phase_registers.clear(set(written_in(segment)) - segment.kept)
        ir.jump(done)
        ir.begin(done)

    def _lower_instruction(self, instruction: Instruction, lanes: Value) -> Value:
        """Returns the lanes that go on."""
        self.instruction, ir = instruction, self.ir
        self._guard = self.read(instruction.guard, "pred") if instruction.guard else None
        handler = handler_for(instruction.name, instruction.modifiers)
        if handler in (control.branch, control.end, threads.warp_barrier):
            return lanes
        if handler is threads.shuffle:
            shuffle(ir, self.convention, InstructionContext(self, instruction))
            return lanes
        is_load = handler is memory.load and not self.addresses.parameter(instruction.operands[1])
        if not is_load and handler is not memory.store:
            handle(self, instruction)
            return lanes
        access = GroupAccess(ir, InstructionContext(self, instruction), self._guarded(lanes))
        if is_load:
            access.load()
        else:
            access.store()
        return self._alive(lanes)

    def _guarded(self, lanes: Value) -> Value:
        """Those of the lanes in which the instruction's guard holds."""
        return self.ir.binary("and", lanes, self.ir.mask_of(self._guard)) if self._guard else lanes

    def _branch(self, segment: BlockSegment, lanes: Value) -> None:
        ir, block = self.ir, segment.start.block
        live = self.flow.live_around(block, len(block.instructions))
        self._phase_registers.pass_on(live, segment.kept, lanes)
        last = segment.instructions[-1].name if segment.instructions else ""
        if last in ("bra", "ret", "exit"):
            taken = self._guarded(lanes)
            lanes = ir.binary("xor", lanes, taken)
            if last == "bra":
                if len(segment.successors) != 1 + block.falls_through:
                    raise CannotLower("to something that is no label")
                self._send(taken, segment.successors[0])
        if block.falls_through and segment.successors:
            self._send(lanes, segment.successors[-1])

    def _send(self, lanes: Value, target: Block) -> None:
        waiting = self._waiting[target]
        self.ir.store(self.ir.binary("or", self.ir.load(MASK, waiting), lanes), waiting)

    def _repeat_loop(self, head: BlockSegment, label: str) -> None:
        """Go back if lanes wait at a loop's head. It is scalar code that reports a cancellation."""
        ir = self.ir
        lanes = ir.load(MASK, self._waiting[head])
        with ir.when(ir.compare("ne", lanes, 0)):
            are_few = ir.compare("ule", ir.intrinsic("ctpop", lanes), _FEW_LANES)
            gives_up, leaving = ir.binary("or", are_few, self.context.must_stop()), ir.new_label()
            ir.branch(gives_up, leaving, label, is_rare=True)
            ir.begin(leaving)
            self._hand_over(lanes, head.start)
            self._phase_registers.end_segment()
            ir.store(constant(MASK, 0), self._waiting[head])

    def _wait_for_warp(self, lanes: Value, point: ProgramPoint) -> None:
        members = self.read(point.block.instructions[point.position].operands[-1], "b32")
        self._phase_registers.save(self.flow.live_around(*point), lanes)
        self.convention.wait_for_warp(lanes, members, self._scalar.after_hand_over[point])

    def _hand_over(self, lanes: Value, point: ProgramPoint) -> None:
        self._suspend(lanes, point, C.READY, self._scalar.after_hand_over[point])

    def _suspend(self, lanes: Value, point: ProgramPoint, status: int, resume_at: int) -> None:
        self._phase_registers.save(self.flow.live_around(*point), lanes)
        self.convention.suspend(lanes, status, resume_at)

    def _alive(self, lanes: Value) -> Value:
        return self.ir.binary("and", lanes, self.ir.load(MASK, ALIVE))
