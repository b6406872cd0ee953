"""What a trace's views are made from."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiler.nvshmem.traffic import Kind
from ...support.wording import count, name_pes

NO_PEER = -1
# The `block` of a call that a program's host code made.
HOST_BLOCK = -1
EVENT = np.dtype(
    [
        ("pe", "i4"),
        ("site", "i4"),
        ("block", "i8"),
        ("thread", "i4"),
        ("start_us", "f8"),
        ("end_us", "f8"),
        ("peer", "i4"),
        ("bytes", "i8"),
        ("repeats", "i8"),
        ("step", "i4"),
    ]
)
Events = NDArray[Any]
Counts = NDArray[np.int64]


class CallSite(NamedTuple):
    """An NVSHMEM call in the source, or a line's loads or stores through peer pointers.

    `file` is empty for the main source, and `line` is 0 where the compiler gave none.
    """

    file: str
    line: int
    call: str
    kind: Kind | Literal["load", "store"]
    is_inbound: bool
    source: str

    @property
    def place(self) -> str:
        line = str(self.line or "?")
        return f"{self.file}:{line}" if self.file else line

    @property
    def is_call(self) -> bool:
        return self.kind not in ("load", "store")

    @property
    def is_transfer(self) -> bool:
        return self.kind in ("put", "get", "signal", "atomic")

    def towards(self, peer: int) -> str:
        return "" if peer == NO_PEER else f"{'from' if self.is_inbound else 'to'} PE {peer}"


class StepSpans(NamedTuple):
    """One step of a sequence, and when it ran on each PE. `label` is such as "swap<<<1, 32>>>".

    `number` counts from 1 in the sequence. An event's `step` is that of the launch that made it.
    In a whole program, the times are NaN on a PE that did not take the step.
    """

    number: int
    kind: Literal["launch", "fill", "copy", "barrier", "call", "range"]
    label: str
    stream: int
    start_us: NDArray[np.float64]
    end_us: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class TraceData:
    """The record of a launch or a sequence, from which every view of its trace is made.

    The `sites` are those that were reached, in the source's order.

    `calls` is indexed by site and PE, and `traffic` by site, sender and receiver. Both are exact.
    The `events` are in the order of their starts, and a PE has at most `capacity`. A single launch
    has no `steps`, and a whole program may have had more than were kept.
    """

    launch: str
    sites: tuple[CallSite, ...]
    calls: Counts
    traffic: Counts
    events: Events
    capacity: int
    steps: tuple[StepSpans, ...] = ()
    is_program: bool = False
    omitted_steps: int = 0
    may_miss_accesses: bool = False

    @property
    def pes(self) -> int:
        return int(self.calls.shape[1])

    @functools.cached_property
    def streams(self) -> list[int]:
        """Those that have a step, in order. A single launch is on stream 0."""
        return sorted({step.stream for step in self.steps}) or [0]

    def streams_of(self, events: Events) -> Counts:
        """The stream of each event's launch."""
        if not self.steps:
            return np.zeros(len(events), np.int64)
        by_step = np.zeros(max(step.number for step in self.steps) + 1, np.int64)
        for step in self.steps:
            by_step[step.number] = step.stream
        return np.asarray(by_step[events["step"]])

    @property
    def matrix(self) -> Counts:
        return np.asarray(self.traffic.sum(axis=0))

    @property
    def calls_by_pe(self) -> Counts:
        """Of NVSHMEM alone. Loads and stores have no events."""
        is_call = np.array([site.is_call for site in self.sites], bool)
        return np.asarray(self.calls[is_call].sum(axis=0))

    @property
    def dropped(self) -> Counts:
        return np.asarray(np.maximum(self.calls_by_pe - self.capacity, 0))

    @property
    def omission(self) -> str:
        """A sentence, if any steps were left out."""
        if not self.omitted_steps:
            return ""
        lost = count(self.omitted_steps, "later step")
        return f"The timeline lacks {lost}, with their calls. To keep more, raise trace_capacity."

    @property
    def overflow(self) -> str:
        """A sentence, if any events were dropped."""
        if not self.dropped.any():
            return ""
        pes, lost = name_pes(np.flatnonzero(self.dropped).tolist()), int(self.dropped.sum())
        return (
            f"The buffer overflowed on {pes}, and the timeline lacks {count(lost, 'later call')}."
        )
