"""Puts the checker's findings into words: both sides, and what would order them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....errors import FaultKind
from ...contract import Finding, Status
from ...phrases import position, thread_text
from ..layout import C
from .processor import Processor
from .reports import CpuReporter, status_of

_ONLY_BETWEEN_PEERS = (
    "so this works only between GPUs that can reach each other's memory, not over a network"
)
_CAUTIONS = {
    C.LOCAL_OPERAND: f"the local operand is not symmetric memory, {_ONLY_BETWEEN_PEERS}",
    C.STRIDED: f"NVSHMEM has no strided transfer for remote PEs, {_ONLY_BETWEEN_PEERS}",
}
_EVERY_THREAD = "Every thread of the warp or block must make the call, with the same arguments."
_MISMATCHES = {
    C.NOT_CALLED: ("makes a warp or block call", "does not make it", _EVERY_THREAD),
    C.CALLED_UNLIKE: (
        "makes a warp or block call",
        "makes another, or with other arguments",
        _EVERY_THREAD,
    ),
    C.TWO_AT_ONCE: (
        "begins a collective",
        "may still be in one on the same team",
        "A PE can be in one at a time: call it from one thread, or call its _block form from one "
        "block.",
    ),
    C.PES_DISAGREE: (
        "calls a collective",
        "calls a different one",
        "A team's PEs must agree on the call and its type, destination, count and root.",
    ),
}


class CheckReporter(CpuReporter):
    def __init__(self, processors: Sequence[Processor], rank: int, peers: Any) -> None:
        super().__init__(processors[rank], 0, peers)
        self._launches = [each.grids.steps[0].launch for each in processors]  # type: ignore[union-attr]

    def verdict(self) -> Status:
        problem, outcome = self._fault.problem, self._record.outcome
        if problem == C.RACE:
            return self._two_sided("race", *self._race())
        if problem in _MISMATCHES:
            return self._two_sided("mismatched-call", *_MISMATCHES[problem])
        if outcome == C.FINISHED:
            cautions = (
                Finding(None, _CAUTIONS[n & 0xFF], self._places(n >> 8))
                for n in self._record.cautions
                if n
            )
            return Status("finished", findings=tuple(cautions))
        return self._stranded_call(status_of(self._processor, self._peers, outcome))

    def _stranded_call(self, status: Status) -> Status:
        """A group call whose other threads wait elsewhere is the cause of a deadlock."""
        waiters = [waiter for waiter in self._record.waiters if waiter.count]
        stranded = [waiter for waiter in waiters if waiter.thread.call]
        if (
            self._record.outcome != C.DEADLOCKED
            or not stranded
            or any(each.status == C.POLL for each in waiters)
        ):
            return status
        threads = thread_text(stranded[0].block, stranded[0].thread.index, self._launch)
        text = f"makes a warp or block call that others of its group do not reach. {_EVERY_THREAD}"
        return Status(
            "faulted",
            findings=(
                Finding("mismatched-call", text, self._places(stranded[0].thread.site), threads),
            ),
        )

    def _two_sided(self, kind: FaultKind, ours: str, theirs: str, remedy: str) -> Status:
        fault, other = self._fault, self._fault.earlier
        launch = self._launches[other.pe]
        block = position(other.block, launch.grid)
        cause = Finding(
            kind, theirs, self._places(other.site), thread_text(block, other.thread, launch)
        )
        threads = thread_text(fault.block, fault.thread, self._launch)
        return Status(
            "faulted",
            findings=(
                Finding(kind, ours, self._places(fault.site), threads, (other.pe, cause), remedy),
            ),
        )

    def _race(self) -> tuple[str, str, str]:
        fault = self._fault
        element = (
            f"{self._names.element(fault.address, fault.nbytes, rounds=True)} on PE {fault.pe}"
        )
        return (
            f"{_verb(fault.access)} {element}",
            f"{_verb(fault.earlier.access)} it, in no order with that",
            self._remedy(),
        )

    def _remedy(self) -> str:
        fault, other = self._fault, self._fault.earlier
        came_first = bool(fault.value)
        if other.access & C.IS_NONBLOCKING and other.pe == self._record.rank:
            return (
                "A non-blocking call is under way until nvshmem_quiet(): call that between the two."
            )
        if other.access & C.IS_PUT and (places := self._places(self._record.doubtful_site)):
            return (
                f"The wait at line {places[0].line} can be ended by another signal than the one "
                "that follows this put: order the signals with nvshmem_fence(), or give each its "
                "own flag."
            )
        if other.access & C.IS_PUT and other.pe == self._record.rank and came_first:
            return (
                "A put may arrive late: call nvshmem_quiet() between the two, or nvshmem_fence() "
                "before another put."
            )
        if other.access & (C.IS_PUT | C.IS_NONBLOCKING) and came_first:
            return (
                "A put may arrive late: call nvshmem_fence() between it and the signal, or use a "
                "barrier rather than a sync."
            )
        if came_first:
            return (
                "The store may not be visible yet: call nvshmem_fence() or __threadfence() between "
                "it and the signal."
            )
        if other.pe != self._record.rank:
            return (
                "Order them with a barrier, or with a signal that follows the first (after "
                "__syncthreads() and nvshmem_fence()) and a wait that precedes the second; or use "
                "separate elements."
            )
        if other.access & C.IS_PUT:
            return "Use separate elements, or __syncthreads() and then nvshmem_quiet() in between."
        if position(other.block, self._launch.grid) == tuple(fault.block):
            return "Order them with __syncthreads(), or make both atomic."
        return "Blocks run in no order: use atomics, a grid sync, or __threadfence() and a flag."


def _verb(access: int) -> str:
    if access & C.IS_ATOMIC and access & C.WRITES:
        return "atomically updates"
    if access & C.IS_PUT:
        return "puts to"
    verb = "writes" if access & C.WRITES else "reads"
    return f"has a non-blocking call that {verb}" if access & C.IS_NONBLOCKING else verb
