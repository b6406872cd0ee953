"""The memory in which each PE records a launch, and how to read it.

compiler/nvshmem/include/recorder.cuh has the device's view of these structures.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...api.trace import Trace
from ...compiler.compiled import CompiledProgram
from ...compiler.frontend.unit import Unit
from ...compiler.nvshmem import device_api
from ...compiler.nvshmem.traffic import is_inbound, kind_of
from ...compiler.ptx.sites import Site
from ...compiler.traced import TracedProgram
from ...views.trace.data import EVENT, CallSite, Events, TraceData
from ...workers.commands import Command
from ..session import Session, write

MOST_EVENTS = 10_000_000
HEADER = np.dtype(
    [("started", "u8"), ("count", "u8"), ("capacity", "u8"), ("sites", "u4"), ("pes", "u4")]
)
RAW_EVENT = np.dtype(
    [(name, "u8") for name in ("start", "end", "nbytes", "block")]
    + [("site", "u4"), ("thread", "u4"), ("peer", "i4"), ("repeats", "u4")]
)


class TraceLog:
    """It lies in the symmetric heap, which every backend can already fill and read."""

    def __init__(self, session: Session, program: CompiledProgram, capacity: int) -> None:
        assert isinstance(program, TracedProgram)
        sites = program.recorded_sites
        self._session, self._pes, self._capacity = session, session.backend.pes, capacity
        self._sites = [_described(site, program.unit) for site in sites]
        self._head = np.dtype([("header", HEADER), ("tallies", "i8", (len(sites), 1 + self._pes))])
        nbytes = self._head.itemsize + capacity * RAW_EVENT.itemsize
        self._allocation = session.allocate(nbytes, is_temporary=True)
        self.offset = self._allocation.buffer.offset

    def clear(self) -> Command:
        head = np.zeros(1, self._head)
        head["header"] = (0, 0, self._capacity, len(self._sites), self._pes)
        return write(self.offset, head.view(np.uint8))

    def read(self, launch: str) -> Trace:
        heads = self._download(0, self._head, 1)[:, 0]
        counts = np.minimum(heads["header"]["count"], self._capacity).astype(int)
        raw = self._download(self._head.itemsize, RAW_EVENT, counts.max())
        logs = [row[:count] for row, count in zip(raw, counts, strict=True)]
        origins = _origins(heads["header"]["started"], logs, self._session.supervisor.group.devices)
        events = list(map(_events, range(self._pes), logs, origins))
        return Trace(self._data(launch, heads["tallies"].swapaxes(0, 1), np.concatenate(events)))

    def release(self) -> None:
        self._session.drop(self._allocation)

    def _download(self, start: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        if not count:
            return np.empty((self._pes, 0), dtype)
        nbytes = int(count) * dtype.itemsize
        return self._session.download(self.offset + start, nbytes, range(self._pes)).view(dtype)

    def _data(self, launch: str, tallies: NDArray[np.int64], events: Events) -> TraceData:
        """Keeps the sites that were reached, in an order that does not depend on the compiler."""
        reached = sorted(np.flatnonzero(tallies[:, :, 0].any(axis=1)), key=self._sites.__getitem__)
        sites, tallies = tuple(self._sites[index] for index in reached), tallies[reached]
        numbers = np.zeros(len(self._sites) + 1, int)
        numbers[[index + 1 for index in reached]] = range(len(reached))
        events["site"] = numbers[events["site"]]
        calls, by_caller = tallies[:, :, 0], tallies[:, :, 1:]
        inbound = np.array([site.is_inbound for site in sites], bool)[:, None, None]
        traffic = np.where(inbound, by_caller.swapaxes(1, 2), by_caller)
        events = events[np.argsort(events["start_us"], kind="stable")]
        return TraceData(launch, sites, calls, traffic, events, self._capacity)


def _origins(
    started: NDArray[np.uint64], logs: Sequence[NDArray[Any]], devices: Sequence[Hashable]
) -> list[int]:
    """PEs on one device share its clock, which is taken to be 0 as the first of them starts."""
    # On a GPU, any block can make a call before block 0 has noted the start.
    firsts = [int(log["start"].min(initial=time)) for time, log in zip(started, logs, strict=True)]
    return [
        min(time for time, other in zip(firsts, devices, strict=True) if other == device)
        for device in devices
    ]


def _events(pe: int, raw: NDArray[Any], origin: int) -> Events:
    events = np.empty(len(raw), EVENT)
    events["pe"], events["step"] = pe, 1
    for name in ("site", "block", "thread", "peer", "repeats"):
        events[name] = raw[name]
    events["bytes"] = raw["nbytes"]
    for name in ("start", "end"):
        events[f"{name}_us"] = (raw[name].astype(np.int64) - origin) / 1000
    return events


def _described(site: Site, unit: Unit) -> CallSite:
    primitive, file = device_api.primitive_of(site.symbol), unit.file_named(site.file)
    kind = kind_of(primitive) if primitive else None
    assert primitive
    assert kind
    source = file.line(site.line).strip() if file else ""
    name = "" if file is None or file is unit.main else file.name
    call = _as_written(primitive, re.findall(r"\w+", source)) or _as_written(primitive, unit.words)
    return CallSite(name, site.line, call or primitive.name, kind, is_inbound(primitive), source)


def _as_written(primitive: device_api.Call, words: Iterable[str]) -> str:
    """PTX has only the primitive, such as nvshmem_putmem for nvshmem_float_put."""
    table = device_api.calls()
    calls = {word: table.get(device_api.ALIASES.get(word, word)) for word in words}
    names = [word for word, call in calls.items() if call and call.primitive == primitive]
    return names[0] if len(names) == 1 else ""
