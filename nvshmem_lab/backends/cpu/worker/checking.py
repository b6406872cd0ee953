"""A checked launch, in which one worker runs every PE."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Mapping
from typing import NamedTuple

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
    """`refusal` says why there is none."""

    status: Status
    printed: bytes
    refusal: str = ""


class CheckedRunner:
    def __init__(self, arena: Arena, variables: VariableStore, version: tuple[int, ...]) -> None:
        self._arena = arena
        self._serials = itertools.cycle(range(1, 2**14))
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
                serial=next(self._serials),
                random=check.seed * 0x9E3779B97F4A7C15 % 2**64,
            )
            for processor, own in zip(self._processors, check.operations, strict=True):
                processor.adopt(arrays, teams)
                processor.prepare(own, modules, runtime, submission.spans)
                processor.record.checker = ctypes.addressof(state)
            stand_in = STRUCTS.Block(pe=ctypes.addressof(records[0]))
            runtime.native("run_checked", 0)(ctypes.addressof(stand_in), 0)
        refusal = ""
        if state.used > limit:
            refusal = (
                f"the checker needs more than the {byte_size(limit)} that it may use. Check a "
                "smaller launch."
            )
        verdicts = [
            Verdict(
                Status("running")
                if refusal
                else CheckReporter(
                    self._processors, processor.record.rank, self._arena.peers
                ).verdict(),
                processor.services.take_printed(),
                refusal,
            )
            for processor in self._processors
        ]
        for processor in self._processors:
            processor.malloc_heap.store()
            processor.wipe()  # its threads point into the memory that has just gone
        return verdicts
