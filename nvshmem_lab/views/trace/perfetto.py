"""A trace in the Trace Event format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .data import CallSite, TraceData

Record = dict[str, Any]

_FIRST_TID = 1000  # above every pid, or a track would pass for its process's main thread


def perfetto_json(data: TraceData) -> Record:
    """A process for each PE, a track for each thread, and a flow for each transfer."""
    writer = _Writer()
    records = [
        record
        for number, event in enumerate(data.events.tolist())
        for record in writer.records(number, data.sites[event[1]], event)
    ]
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


class _Writer:
    def __init__(self) -> None:
        self._tracks: dict[tuple[int, str], Record] = {}
        self._busy_until: dict[int, int] = {}

    def track_names(self) -> Iterator[Record]:
        for (_, name), track in self._tracks.items():
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": name}}

    def records(self, number: int, site: CallSite, event: tuple[Any, ...]) -> Iterator[Record]:
        pe, _, block, thread, start, end, peer, nbytes, repeats = event
        details = {"line": site.place, "source": site.source, "bytes": nbytes}
        details |= {"peer": peer} if peer >= 0 else {}
        details |= {"repeats": repeats} if repeats > 1 else {}
        what = {"name": site.call, "cat": site.kind}
        own, duration = self._slice(self._track(pe, f"block {block}, thread {thread}"), start, end)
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
        """A thread's slices may not overlap, although a coarse clock gives them equal times."""
        start = max(round(1000 * start_us), self._busy_until.get(track["tid"], 0))
        end = self._busy_until[track["tid"]] = max(round(1000 * end_us), start + 1)
        return {**track, "ts": start / 1000}, (end - start) / 1000
