"""A trace in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from .data import CallSite, StepSpans, TraceData
from .lanes import caller_name, lane_name

Record = dict[str, Any]

_FIRST_TID = 1000  # above every pid, or a track would pass for its process's main thread


def perfetto_json(data: TraceData) -> Record:
    """A process for each PE, a track for each stream and thread, and a flow for each transfer."""
    writer = _PerfettoWriter()
    records: list[Record] = []
    for step in sorted(data.steps, key=lambda step: step.stream):  # tracks show in this order
        records += writer.step_records(step)
    streams = data.streams_of(data.events).tolist()
    for number, event in enumerate(data.events.tolist()):
        stream = streams[number] if data.steps else None
        records += writer.call_records(number, data.sites[event[1]], event, stream)
    return {
        "traceEvents": [*_process_names(data.pes), *writer.track_names(), *records],
        "displayTimeUnit": "ns",
        "otherData": {"launch": data.launch, "dropped": data.dropped.tolist()},
    }


def _process_names(pes: int) -> Iterator[Record]:
    for pe in range(pes):
        yield {"ph": "M", "name": "process_name", "pid": _pid(pe), "args": {"name": f"PE {pe}"}}


def _pid(pe: int) -> int:
    return pe + 1  # viewers take 0 for the idle process


class _PerfettoWriter:
    """Turns steps and calls into records, and numbers the tracks that they lie on."""

    def __init__(self) -> None:
        self._tracks: dict[tuple[int, str], Record] = {}
        self._busy_until: dict[int, int] = {}

    def track_names(self) -> Iterator[Record]:
        for (_, name), track in self._tracks.items():
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": name}}

    def step_records(self, step: StepSpans) -> Iterator[Record]:
        what = {"name": step.label, "cat": step.kind, "args": {"step": step.number}}
        times = zip(step.start_us.tolist(), step.end_us.tolist(), strict=True)
        for pe, (start, end) in enumerate(times):
            if not math.isnan(start):
                place, duration = self._slice(self._track(pe, lane_name(step.stream)), start, end)
                yield {"ph": "X", **what, **place, "dur": duration}

    def call_records(
        self, number: int, site: CallSite, event: tuple[Any, ...], stream: int | None
    ) -> Iterator[Record]:
        """`stream` is None for a single launch."""
        pe, _, block, thread, start, end, peer, nbytes, repeats, step = event
        details = {"line": site.place, "source": site.source, "bytes": nbytes}
        if peer >= 0:
            details["peer"] = peer
        if repeats > 1:
            details["repeats"] = repeats
        track = caller_name(block, thread)
        if stream is not None:  # kernels on two streams have threads of the same numbers at once
            details["step"], track = step, f"{lane_name(stream)}, {track}"
        what = {"name": site.call, "cat": site.kind}
        own, duration = self._slice(self._track(pe, track), start, end)
        yield {"ph": "X", **what, **own, "dur": duration, "args": details}
        if not site.is_transfer:
            return
        # A flow joins two slices, so the peer gets one that marks the moment.
        moment = own["ts"] if site.is_inbound else max(end, own["ts"])
        remote = {**self._track(peer, f"accessed by PE {pe}"), "ts": round(moment, 3)}
        yield {"ph": "X", **what, **remote, "dur": 0.001, "cat": "remote", "args": details}
        tail, head = (remote, own) if site.is_inbound else (own, remote)
        yield {"ph": "s", **what, **tail, "id": number}
        yield {"ph": "f", **what, **head, "id": number, "bp": "e"}

    def _track(self, pe: int, name: str) -> Record:
        new = {"pid": _pid(pe), "tid": _FIRST_TID + len(self._tracks)}
        return self._tracks.setdefault((pe, name), new)

    def _slice(self, track: Record, start_us: float, end_us: float) -> tuple[Record, float]:
        """A track's slices may not overlap, although a coarse clock gives them equal times."""
        start = max(round(1000 * start_us), self._busy_until.get(track["tid"], 0))
        end = self._busy_until[track["tid"]] = max(round(1000 * end_us), start + 1)
        return {**track, "ts": start / 1000}, (end - start) / 1000
