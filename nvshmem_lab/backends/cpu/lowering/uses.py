"""What a function does with the values that it loads, which a checked build tells the checker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ....compiler.ptx import effects
from ....compiler.ptx.flow import Block, Flow
from ....compiler.ptx.syntax import (
    Constant,
    Instruction,
    Negated,
    Operand,
    Register,
    Symbol,
    bits_of,
    leaves,
)
from .externals import external
from .loops import Loop

# For instructions that only move bits about, the operands that they move.
_MOVES = {"mov": (1,), "prmt": (1, 2), "bfi": (1, 2), "shfl": (1,), "cvt": (1,)}
_MAY_IGNORE_BITS = {*_MOVES, "and", "or", "lop3", "shl", "shr", "shf", "bfe", "selp", "st"}
_NAMES = {"eq": "EQ", "ne": "NE", "lt": "LT", "le": "LE", "gt": "GT", "ge": "GE"}
_NAMES |= {"lo": "LT", "ls": "LE", "hi": "GT", "hs": "GE"}
_OPPOSITES = {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "GT": "LE", "LE": "GT"}
_EVERY_BIT: Operand = Constant(-1)
_FETCHES = ("call_g", "call_atomic", "call_signal_fetch")
_SWAPPED = {"LT": "GT", "GT": "LT", "LE": "GE", "GE": "LE"}


class SpinExit(NamedTuple):
    """A loop that only waits ends when its poll compares so with `wanted`, under a `mask`."""

    comparison: str
    wanted: Operand
    type: str
    predicate_value: bool
    mask: Operand

    def is_like(self, other: SpinExit) -> bool:
        return (self.comparison, self.wanted, self.mask) == (
            other.comparison,
            other.wanted,
            other.mask,
        )


class ValueUses:
    """A function's polls, the tests that end its spins, and the registers that it computes with.

    `opaque_spins` only wait, but not for one comparison. If it `is_polled_through`, a caller's
    loop depends on what it returns.
    """

    def __init__(self, flow: Flow, loops: Sequence[Loop], is_polled_through: bool) -> None:
        self._flow = flow
        self._block_of = {each: block for block in flow.blocks for each in block.instructions}
        self.used = self._needed_registers(self._copied)
        # What only goes to global memory is a result, and no thread acts on it.
        self.consulted = self._needed_registers(_stored_globally)
        self.wholly_used = {
            register
            for each in self._block_of
            if each.name not in _MAY_IGNORE_BITS
            for register in effects.read(each)
        }
        self.polls = (
            set(filter(effects.observes_others, self._block_of)) if is_polled_through else set()
        )
        self._in_loops = {poll for loop in loops for poll in loop.polls}
        self.opaque_spins: list[Loop] = []
        self.compared: set[Instruction] = set()
        self.spin_exits: dict[Instruction, SpinExit] = {}
        for loop in loops:
            if loop.is_polling:
                self._add_polls(loop)

    def results(self, instruction: Instruction) -> list[Register]:
        """The registers that get what an instruction loads, or what a call returns."""
        if instruction.name != "call":
            return effects.written(instruction)
        following = self._after(instruction)[:1]
        return [r for each in following if "param" in each.modifiers for r in effects.written(each)]

    def _add_polls(self, loop: Loop) -> None:
        entries = {loop.header} | {
            block for block in self._flow.blocks if block.successors == [loop.header]
        }
        # The compiler may peel a loop's first turn off, and then the loop itself never runs.
        opcodes = {each.opcode for each in loop.polls}
        peeled = [
            each
            for block in self._flow.blocks
            if block not in loop.blocks and len(block.successors) > 1
            if entries.intersection(block.successors)
            for each in _deciding(block)
            if each.opcode in opcodes and (each.name == "call" or effects.observes_others(each))
        ]
        self.polls.update(loop.polls, peeled)
        staying = loop.blocks | entries
        own = self._exit(loop.polls[0], staying) if len(loop.polls) == 1 else None
        if not _only_waits(loop):
            return
        if own is None:
            if any(effects.loads(each) for each in loop.polls):
                self.opaque_spins.append(loop)
            return
        for poll in [*loop.polls, *peeled]:
            found = self._exit(poll, staying)
            # An unrolled loop round this one may have its last spin just before.
            is_copy = poll.place == loop.polls[0].place and poll not in self._in_loops
            if found and (poll in loop.polls or (is_copy and found[1].is_like(own[1]))):
                self.compared.add(poll)
                self.spin_exits[found[0]] = found[1]

    def _exit(self, poll: Instruction, staying: set[Block]) -> tuple[Instruction, SpinExit] | None:
        """The test of a poll's value, if that is all that is done with it."""
        if poll.guard or (poll.name == "call" and _entry_of(poll) not in _FETCHES):
            return None
        block, results = self._block_of[poll], self.results(poll)
        if len(results) != 1 or len(block.successors) != 2:
            return None
        (value,), branch = results, block.instructions[-1]
        test, mask = self._only_reader(poll, value), _EVERY_BIT
        if test and test.name == "and" and not test.guard and test.operands[1] == value:
            (value,), mask = effects.written(test), test.operands[2]
            test = self._only_reader(test, value)
        if test is None:
            return None
        if test.name != "setp" or test.guard or len(test.modifiers) != 2:
            return None
        (operator, ptx_type), (predicate, left, right) = test.modifiers, test.operands
        is_integer = ptx_type[0] in "bsu" and "f" not in ptx_type
        is_whole = bits_of(ptx_type) == bits_of(value.type) >= 32 and not _is_narrow(poll)
        taken, not_taken = (each in staying for each in block.successors)
        tested = branch.guard.predicate if isinstance(branch.guard, Negated) else branch.guard
        decides = tested == predicate and taken != not_taken
        if not (is_integer and is_whole and decides):
            return None
        predicate_value = not_taken == (branch.guard == predicate)
        comparison = _NAMES[operator] if predicate_value else _OPPOSITES[_NAMES[operator]]
        if right == value:
            comparison, right = _SWAPPED.get(comparison, comparison), left
        return test, SpinExit(comparison, right, ptx_type, predicate_value, mask)

    def _only_reader(self, writer: Instruction, value: Register) -> Instruction | None:
        block = self._block_of[writer]
        readers = [each for each in self._after(writer) if value in effects.read(each)]
        is_kept = value in self._flow.live_around(block, len(block.instructions))
        return readers[0] if len(readers) == 1 and not is_kept else None

    def _after(self, instruction: Instruction) -> list[Instruction]:
        instructions = self._block_of[instruction].instructions
        return instructions[instructions.index(instruction) + 1 :]

    def _needed_registers(
        self, only_copies: Callable[[Instruction], list[Register]]
    ) -> set[Register]:
        """Those whose value reaches an instruction that does more than move or copy it."""
        sources: dict[Register, list[Register]] = defaultdict(list)
        waiting: list[Register] = []
        for instruction in self._block_of:
            moved, copied = _operands(instruction, _moved(instruction)), only_copies(instruction)
            for register in effects.written(instruction):
                sources[register] += moved
            others = effects.read(instruction)
            for register in [*moved, *copied]:
                others.remove(register)
            waiting += others
        used: set[Register] = set()
        while waiting:
            if (register := waiting.pop()) not in used:
                used.add(register)
                waiting += sources[register]
        return used

    def _copied(self, instruction: Instruction) -> list[Register]:
        if instruction.name == "selp":  # the compiler may have loaded both sides ahead of the test
            return _operands(instruction, (1, 2))
        if instruction.name != "st":
            return []
        if "param" in instruction.modifiers and self._is_used_by_callee(instruction):
            return []
        return _operands(instruction, (1,))

    def _is_used_by_callee(self, store: Instruction) -> bool:
        """The runtime uses all of its arguments, but for the value that a scalar put sends."""
        call = next((each for each in self._after(store) if each.name == "call"), None)
        if call is None or not _entry_of(call):
            return False
        arguments = list(leaves(call.operands[-1]))
        return _entry_of(call) != "call_p" or arguments[1] not in leaves(store.operands[0])


def _entry_of(call: Instruction) -> str:
    """The runtime's function that a call goes to, or ""."""
    callee = effects.callee(call)
    target = external(callee.name) if isinstance(callee, Symbol) else None
    return target.entry if target else ""


def _stored_globally(instruction: Instruction) -> list[Register]:
    is_plain_store = instruction.name == "st" and instruction.modifiers[:1] == ("global",)
    return _operands(instruction, (1,)) if is_plain_store else []


def _moved(instruction: Instruction) -> tuple[int, ...]:
    is_rounding = instruction.name == "cvt" and any("f" in each for each in instruction.modifiers)
    return () if is_rounding else _MOVES.get(instruction.name, ())


def _operands(instruction: Instruction, positions: Sequence[int]) -> list[Register]:
    chosen = (each for n, each in enumerate(instruction.operands) if n in positions)
    return [leaf for each in chosen for leaf in leaves(each) if isinstance(leaf, Register)]


def _is_narrow(poll: Instruction) -> bool:
    return any(each[1:] in ("8", "16") for each in poll.modifiers)


def _deciding(block: Block) -> Iterator[Instruction]:
    """The instructions of a block that its last branch depends on."""
    needed: set[object] = set(effects.read(block.instructions[-1]))
    for each in reversed(block.instructions):
        parameters = effects.symbols(each) if each.name == "call" else []
        if needed.intersection([*effects.written(each), *parameters]):
            needed.update(effects.read(each), effects.symbols(each) if each.name == "ld" else ())
            yield each


def _only_waits(loop: Loop) -> bool:
    others = (
        each for block in loop.blocks for each in block.instructions if each not in loop.polls
    )
    return not any(
        effects.loads(each)
        or effects.changes_memory(each)
        or (effects.waits_for_threads(each) and each.name != "nanosleep")
        for each in others
    )
