"""A checked launch, in which one worker runs every PE."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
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
        addresses = (ctypes.c_uint64 * len(records))(*map(ctypes.addressof, records))
        tables, histories = (
            (STRUCTS.ShadowTable * C.SHADOW_TABLES)(),
            (STRUCTS.CollectiveHistory * (len(records) * C.TEAMS))(),
        )
        limit = min(_MOST_MEMORY, check.most_bytes or available_memory() * 3 // 4)
        with private_memory(limit + _HEADROOM) as memory:
            state = STRUCTS.Checker(
                memory=address_of(memory),
                used=8,  # a link of 0 leads nowhere
                limit=limit,
                tables=ctypes.addressof(tables),
                histories=ctypes.addressof(histories),
                pes=ctypes.addressof(addresses),
                seed=check.seed % 2**64,
                is_late=check.is_late,
                random=check.seed * 0x9E3779B97F4A7C15 % 2**64,
            )
            for processor, own in zip(self._processors, check.operations, strict=True):
                processor.adopt(arrays, teams, check.unwritten)
                processor.prepare(own, modules, runtime, submission.spans)
                processor.record.checker = ctypes.addressof(state)
            stand_in = STRUCTS.Block(pe=ctypes.addressof(records[0]))
            runtime.native("run_checked", 0)(ctypes.addressof(stand_in), 0)
            statuses = self._statuses(state)
        printed = [processor.services.take_printed() for processor in self._processors]
        for processor in self._processors:
            processor.malloc_heap.store()
            processor.wipe()  # its threads point into the memory that has just gone
        return list(map(Verdict, statuses, printed))

    def _statuses(self, state: Any) -> list[Status]:
        reporter, refusal = CheckReporter(self._processors, state, self._arena.peers), ""
        if state.used > state.limit:
            statuses = [Status("running")] * len(self._processors)
            refusal = (
                f"the checker needs more than the {byte_size(state.limit)} that it may use. Check "
                "a smaller launch."
            )
        else:
            statuses = [reporter.status(pe) for pe in range(len(self._processors))]
        return [statuses[0]._replace(noted=reporter.noted(), refusal=refusal), *statuses[1:]]
