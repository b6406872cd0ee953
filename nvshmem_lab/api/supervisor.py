"""Sends commands to a pool's workers, and replaces the workers when that goes wrong."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from pickle import PickleBuffer
from typing import Any, NamedTuple

from ..backends.contract import Backend, Status
from ..errors import LabError
from ..support.interrupts import HeldInterrupt
from ..support.memory import available_memory
from ..workers.channel import WINDOW_BYTES
from ..workers.commands import AskStatus, CallOff, Command, Grow, Rescue, Write
from ..workers.crew import Crew
from ..workers.exchange import Exchange
from .heap import Allocation, Heap

_ECHO_SECONDS = 0.1  # for the other PEs to meet the same error by themselves
_GRACE_SECONDS = 1.0
_RESCUE_SECONDS = 2.0


class Ending(NamedTuple):
    """How a message ended. `values` has an entry for each PE that replied."""

    values: dict[int, list[Any]]
    error: LabError | None = None
    was_interrupted: bool = False
    statuses: dict[int, Status] = {}  # of the PEs that were still busy when we stopped waiting
    aftermath: str = ""


def chunks(nbytes: int) -> Iterator[tuple[int, int]]:
    """The start and size of each message that moving this much takes."""
    return ((start, min(WINDOW_BYTES, nbytes - start)) for start in range(0, nbytes, WINDOW_BYTES))


class Supervisor:
    """Not thread-safe, except that anything may add to `chores`, which precede the next message."""

    def __init__(self, backend: Backend, heap: Heap) -> None:
        self.crew = Crew(backend)
        self.chores: deque[Command] = deque()
        self._backend = backend
        self._heap = heap
        self._is_closed = False
        self._has_failed_to_start = False
        self._is_heap_in_place = True
        self._saved: dict[int, list[bytes]] = {}

    def make_ready(self) -> None:
        if self._has_failed_to_start:
            self._has_failed_to_start = False
            self.crew = Crew(self._backend, self.crew)
        try:
            self.crew.wait_until_ready()
        except LabError:
            self._has_failed_to_start = True
            raise
        if not self._is_heap_in_place:
            self._restore()

    def ask(self, *commands: Command) -> list[list[Any]]:
        """The same commands to every PE."""
        return self.ask_each([commands] * self._backend.pes)

    def ask_each(self, batches: Sequence[Sequence[Command]]) -> list[list[Any]]:
        ending = self.attempt(batches)
        if ending.was_interrupted:
            raise KeyboardInterrupt(ending.aftermath)
        if ending.error:
            raise with_aftermath(ending.error, ending.aftermath)
        return [ending.values[pe] for pe in range(len(batches))]

    def attempt(self, batches: Sequence[Sequence[Command]], timeout: float | None = None) -> Ending:
        """However it ends, the workers are fit for the next message, or are being replaced."""
        with HeldInterrupt() as interrupt:
            chores = [self.chores.popleft() for _ in range(len(self.chores))]
            statuses: dict[int, Status] = {}
            aftermath, can_rescue = "", True
            try:
                exchange = self.crew.send({pe: [*chores, *b] for pe, b in enumerate(batches)})
                if not exchange.wait(timeout, lambda: interrupt.arrived or exchange.has_failed):
                    statuses, can_rescue = self._call_off(exchange)
            except BaseException:  # such as from another signal's handler, in mid-message
                self._replace(can_rescue=True)
                raise
            if exchange.is_spoiled:
                aftermath = self._replace(can_rescue)
            values = {pe: reply.values[len(chores) :] for pe, reply in exchange.replies.items()}
            was_interrupted, interrupt.arrived = interrupt.arrived, False
            return Ending(values, exchange.error, was_interrupted, statuses, aftermath)

    def start_afresh(self) -> None:
        """New workers. The heap's segments come back, but not what was in them."""
        self._saved.clear()
        self._next_crew(is_idle=True)

    def close(self, is_idle: bool) -> None:
        self._is_closed = True
        self.crew.dismiss(is_idle)
        self.crew.join()

    def _call_off(self, exchange: Exchange) -> tuple[dict[int, Status], bool]:
        """How the busy PEs stood, and whether their side channels still work."""
        if exchange.has_failed and exchange.wait(_ECHO_SECONDS):
            return {}, True
        busy = exchange.pending
        aside = self.crew.send(dict.fromkeys(busy, (AskStatus(), CallOff())), aside=True)
        aside.wait(_GRACE_SECONDS)
        answers = {pe: reply.values for pe, reply in aside.replies.items() if not reply.error}
        statuses = {pe: answers[pe][0] if pe in answers else Status("running") for pe in busy}
        may_end = [
            pe in answers and (answers[pe][1] or statuses[pe].state == "finished") for pe in busy
        ]
        if not aside.pending:  # or a late answer would be taken for that to the next question
            exchange.wait(_GRACE_SECONDS if all(may_end) else 0)
        return statuses, not aside.pending

    def _replace(self, can_rescue: bool) -> str:
        """Returns a sentence on what became of the arrays."""
        if self._is_closed:  # by another thread
            return "The pool was closed."
        arrays = self._heap.arrays()
        if self._is_heap_in_place and not self._backend.memory_outlives_workers:
            for allocation in arrays[self._rescue(arrays) if can_rescue else 0 :]:
                self._heap.give_back(
                    allocation, "its contents did not survive a failure of its pool"
                )
        self._next_crew(is_idle=False)
        lost = sum(bool(allocation.fate) for allocation in arrays)
        if lost:
            return (
                f"The workers were replaced, and {lost} of {len(arrays)} arrays could not be saved."
            )
        return "The workers were replaced" + (", and the arrays were kept." if arrays else ".")

    def _rescue(self, arrays: list[Allocation]) -> int:
        """Copy arrays out of the old workers until that fails. Returns how many were saved."""
        everyone, room = range(self._backend.pes), available_memory() // 2
        for count, allocation in enumerate(arrays):
            room -= allocation.nbytes * len(everyone)
            if room < 0:
                return count
            for start, nbytes in chunks(allocation.nbytes):
                read = Rescue(allocation.offset + start, nbytes)
                aside = self.crew.send(dict.fromkeys(everyone, (read,)), aside=True)
                if not aside.wait(_RESCUE_SECONDS) or aside.error:
                    return count
                self._saved[read.offset] = [bytes(aside.replies[pe].values[0]) for pe in everyone]
        return len(arrays)

    def _next_crew(self, is_idle: bool) -> None:
        self.crew.dismiss(is_idle)
        self.crew = Crew(self._backend, self.crew)
        self.chores.clear()
        self._has_failed_to_start = False
        self._is_heap_in_place = False

    def _restore(self) -> None:
        self.chores.clear()
        try:
            self.ask(*(Grow(segment.offset, segment.nbytes) for segment in self._heap.segments))
            for offset, rows in self._saved.items():
                self.ask_each([[Write(offset, PickleBuffer(row))] for row in rows])
        except BaseException:
            self._next_crew(is_idle=False)  # the next attempt must begin with empty heaps
            raise
        self._saved.clear()
        self._is_heap_in_place = True


def with_aftermath(error: LabError, aftermath: str) -> LabError:
    if aftermath:
        error.args = (f"{error}\n{aftermath}",)
    return error
