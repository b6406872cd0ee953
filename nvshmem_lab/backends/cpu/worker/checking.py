"""A checked launch, in which one worker runs every PE."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ....support.memory import available_memory
from ....support.wording import byte_size
from ...contract import Buffer, Check, Status, Submission
from ..arena import Arena, address_of, private_memory
from ..layout import STRUCTS, C
from .check_reports import CheckReporter
from .loaded import LoadedCode
from .processor import Processor
from .variables import VariableStore

# The checker's links are 32 bits and count words.
_MOST_MEMORY = 15 << 30
_HEADROOM = 1 << 30


class Verdict(NamedTuple):
    """How a PE's submission ended, and what it printed."""

    status: Status
    printed: bytes


class CheckerState:
    """The checker's record and its memory, for one run of some PEs' `records`.

    `most_bytes` of 0 leaves it to us how much memory it may take.
    """

    def __init__(
        self, records: Sequence[Any], seed: int, most_bytes: int, is_late: bool = False
    ) -> None:
        self._addresses = (ctypes.c_uint64 * len(records))(*map(ctypes.addressof, records))
        self._tables = (STRUCTS.ShadowTable * C.SHADOW_TABLES)()
        self.histories = (STRUCTS.CollectiveHistory * (len(records) * C.TEAMS))()
        limit = min(_MOST_MEMORY, most_bytes or available_memory() * 3 // 4)
        self._memory = private_memory(limit + _HEADROOM)
        self._record = STRUCTS.Checker(
            memory=address_of(self._memory),
            used=8,  # a link of 0 leads nowhere
            limit=limit,
            tables=ctypes.addressof(self._tables),
            histories=ctypes.addressof(self.histories),
            pes=ctypes.addressof(self._addresses),
            seed=seed % 2**64,
            is_late=is_late,
            random=seed * 0x9E3779B97F4A7C15 % 2**64,
        )
        for record in records:
            record.checker = ctypes.addressof(self._record)

    @property
    def is_full(self) -> bool:
        return bool(self._record.used > self._record.limit)

    def statuses(self, processors: Sequence[Processor], peers: Any) -> list[Status]:
        reporter, refusal = CheckReporter(processors, self._record, peers), ""
        if self.is_full:
            statuses = [Status("running")] * len(processors)
            smaller = "shorter run" if processors[0].steps.is_program else "smaller launch"
            refusal = (
                f"the checker needs more than the {byte_size(self._record.limit)} that it may use. "
                f"Check a {smaller}."
            )
        else:
            statuses = [reporter.status(pe) for pe in range(len(processors))]
        return [
            statuses[0]._replace(noted=reporter.noted(), refusal=refusal or statuses[0].refusal),
            *statuses[1:],
        ]

    def close(self) -> None:
        self._memory.close()


class CheckedRunner:
    """Runs all of a pool's PEs in this process, under the checker."""

    def __init__(self, arena: Arena, variables: VariableStore, version: tuple[int, ...]) -> None:
        self._arena = arena
        self._processors = [Processor(rank, arena, variables, version) for rank in range(arena.pes)]

    def run(
        self,
        modules: Mapping[int, LoadedCode],
        submission: Submission,
        check: Check,
        arrays: Mapping[int, Buffer],
        teams: Mapping[int, range],
    ) -> list[Verdict]:
        runtime = modules[submission.module].runtime
        records = [processor.record for processor in self._processors]
        state = CheckerState(records, check.seed, check.most_bytes, check.is_late)
        with contextlib.closing(state):
            for processor, own in zip(self._processors, check.operations, strict=True):
                processor.adopt(arrays, teams, check.unwritten)
                processor.prepare(own, modules, runtime, submission.spans)
            stand_in = STRUCTS.Block(pe=ctypes.addressof(records[0]))
            runtime.native("run_checked", 0)(ctypes.addressof(stand_in), 0)
            statuses = state.statuses(self._processors, self._arena.peers)
        printed = [processor.services.take_printed() for processor in self._processors]
        for processor in self._processors:
            processor.malloc_heap.store()
            processor.wipe()  # its threads point into the memory that has just gone
        return list(map(Verdict, statuses, printed))
