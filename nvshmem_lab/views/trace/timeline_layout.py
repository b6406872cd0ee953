"""Lays a timeline out: a lane for each PE, waits as bars, transfers as arrows, and a legend."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...support.wording import byte_size, count
from . import timeline_marks
from .data import Events, TraceData
from .tables import shortened
from .timeline_marks import Mark, Pixels
from .timeline_shapes import INK, Arrow, Box, Drawing, Shape, TextShape

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 860, 52, 836, 26, 18
_COLOURS = "#2f7ed8 #dd6e1b #279a5b #d6455d #8f63d2 #1598a8 #b08a12 #cc4fa8 #76863a #a26f54".split()
_LEGEND_ROWS = 12
_MOST_LABELLED_ARROWS = 32


def lay_out(data: TraceData, start_us: float, end_us: float, pes: Sequence[int]) -> Drawing:
    return _Layout(data, start_us, end_us, pes).drawing()


def _colour(site: int) -> str:
    return _COLOURS[site % len(_COLOURS)]


class _Layout:
    def __init__(self, data: TraceData, start: float, end: float, pes: Sequence[int]) -> None:
        self._data, self._start, self._end = data, start, end
        self._lane = min(40, max(6, 512 // len(pes)))
        self._middles = {pe: _TOP + (n + 0.5) * self._lane for n, pe in enumerate(pes)}
        self._bottom = _TOP + len(pes) * self._lane
        self._labels: list[TextShape] = []

        events = data.events
        is_shown = (events["end_us"] >= start) & (events["start_us"] <= end)
        is_shown &= np.isin(events["pe"], pes)
        is_transfer = np.array([site.is_transfer for site in data.sites], bool)[events["site"]]
        # A transfer with one lane, or with a peer that has none, is a thin bar.
        is_arrow = is_transfer & (events["peer"] != events["pe"]) & np.isin(events["peer"], pes)
        self._bars = timeline_marks.bars(*self._placed(events[is_shown & ~is_arrow]))
        self._arrows = timeline_marks.arrows(*self._placed(events[is_shown & is_arrow]))
        self._transfers = np.count_nonzero(is_shown & is_arrow)

    def drawing(self) -> Drawing:
        shapes: list[Shape] = [
            TextShape(_LEFT, 12, self._data.launch),
            *self._lanes(),
            *self._axis(),
        ]
        for mark in self._bars:
            shapes += self._bar(mark)
        for mark in self._arrows:
            shapes += self._arrow(mark)
        y = self._bottom + 2 * _ROW
        sites = sorted({int(mark.event["site"]) for mark in self._bars + self._arrows})
        for site in sites[:_LEGEND_ROWS]:
            shapes += self._key(site, y)
            y += _ROW
        for note in self._notes(len(sites)):
            shapes.append(TextShape(_LEFT, y, note))
            y += _ROW
        return Drawing(_WIDTH, y - _ROW // 3, shapes)

    def _x(self, microseconds: Pixels) -> Pixels:
        return np.interp(microseconds, (self._start, self._end), (_LEFT, _RIGHT))

    def _placed(self, events: Events) -> tuple[Events, Pixels, Pixels]:
        return events, self._x(events["start_us"]), self._x(events["end_us"])

    def _lanes(self) -> Iterator[Shape]:
        every = 2 ** max(0, math.ceil(math.log2(14 / self._lane)))
        for n, (pe, y) in enumerate(self._middles.items()):
            half = self._thickness / 2
            yield Box(_LEFT, y - half, _RIGHT - _LEFT, 2 * half, INK, 0.12)
            if n % every == 0:
                yield TextShape(_LEFT - 8, y, f"PE {pe}", "r")

    @property
    def _thickness(self) -> float:
        return min(16, self._lane - 2)

    def _axis(self) -> Iterator[Shape]:
        rough = (self._end - self._start) / 8
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        divisor, unit = (1, "µs") if step < 100 else (1e3, "ms") if step < 1e5 else (1e6, "s")
        ticks = step * np.arange(math.ceil(self._start / step), math.floor(self._end / step) + 1)
        for tick, x in zip(ticks, self._x(ticks), strict=True):
            yield Box(x - 0.5, _TOP, 1, self._bottom - _TOP + 3, INK, 0.2)
            yield TextShape(x, self._bottom + 12, f"{tick / divisor:.10g} {unit}", "m")

    def _bar(self, mark: Mark) -> Iterator[Shape]:
        site, y = self._data.sites[mark.event["site"]], self._middles[mark.event["pe"]]
        width = max(mark.right - mark.left, 2)
        height = self._thickness / (3 if site.is_transfer else 1)
        colour = _colour(mark.event["site"])
        yield Box(mark.left, y - height / 2, width, height, colour, title=self._title(mark))
        name = f"line {site.place}"
        if height >= 12 and width > 8 * len(name):
            yield TextShape(mark.left + 4, y, name, colour="#ffffff")

    def _arrow(self, mark: Mark) -> Iterator[Shape]:
        site, colour = self._data.sites[mark.event["site"]], _colour(mark.event["site"])
        own, peer = (self._middles[mark.event[name]] for name in ("pe", "peer"))
        tail, tip = (peer, own) if site.is_inbound else (own, peer)
        direction = math.copysign(1, tip - tail)
        is_roomy = self._lane >= 24
        # It stops at the lane's edge, where the bar that it may end cannot hide its head.
        tip -= direction * self._thickness / 2 * is_roomy
        yield Arrow(
            (mark.left, tail), (mark.right, tip), colour, 7 if is_roomy else 4, self._title(mark)
        )
        label = TextShape(mark.left - 4, tail + direction * 16, site.place, "r", colour)
        if is_roomy and len(self._arrows) <= _MOST_LABELLED_ARROWS and self._has_room(label):
            self._labels.append(label)
            yield label

    def _has_room(self, label: TextShape) -> bool:
        return not any(
            abs(label.y - other.y) < 12
            and abs(label.x - other.x) < 8 * len(label.text + other.text)
            for other in self._labels
        )

    def _title(self, mark: Mark) -> str:
        event, site = mark.event, self._data.sites[mark.event["site"]]
        what = [site.call, site.towards(event["peer"])]
        what += [f"({byte_size(event['bytes'])})"] * bool(event["bytes"])
        what += [f"({event['repeats']} times)"] * bool(event["repeats"] > 1)
        lines = [
            " ".join(filter(None, what)),
            f"line {site.place}: {shortened(site.source)}",
            f"PE {event['pe']}, block {event['block']}, thread {event['thread']}",
            f"{event['start_us']:.3f} to {event['end_us']:.3f} µs",
        ]
        return "\n".join(
            lines + [f"and {count(mark.calls - 1, 'more call')}"] * bool(mark.calls > 1)
        )

    def _key(self, index: int, y: float) -> Iterator[Shape]:
        site, colour = self._data.sites[index], _colour(index)
        if site.is_transfer:
            yield Arrow((_LEFT, y), (_LEFT + 20, y), colour)
        else:
            yield Box(_LEFT, y - 5, 20, 10, colour)
        source = shortened(site.source)
        what = (
            source if site.call in source else f"{site.call} in {source}" if source else site.call
        )
        yield TextShape(_LEFT + 28, y, f"line {site.place}:  {what}")

    def _notes(self, sites: int) -> Iterator[str]:
        if not sites:
            yield "No NVSHMEM call was recorded in this time."
        if sites > _LEGEND_ROWS:
            yield f"… and {count(sites - _LEGEND_ROWS, 'more line')}"
        if (drawn := sum(mark.calls for mark in self._arrows)) < self._transfers:
            yield f"The arrows stand for {drawn:,} of {self._transfers:,} transfers. Zoom for more."
        if self._data.overflow:
            yield self._data.overflow
