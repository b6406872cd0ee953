"""A large window of an array on every PE, as a heat map of PE by index or an image for each PE."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..common.gesture import DRAGGABLE, Gesture
from ..common.html import MONO, element, text
from .axes import LABEL_HEIGHT, Axis
from .captions import picture_caption
from .colours import WRONG_COLOUR, Pixels, css_gradient, image_html, mask_pixels, value_pixels
from .elements import ElementPosition, odd_one_at
from .overview import Layer, Overview
from .search import difference_in, shown_by_pixel
from .window import ArraySlice, ArraySource, span_of

_MAP_COLUMNS = 256
_MAP_WIDTH = 640
_MAP_HEIGHT = 320
_LANE_HEIGHT = 24
_STRIP_HEIGHT = 10
_FEW_PES = 8
_MOST_RINGS = 16
# An area is a layer and a PE. A heat map has all PEs, and the picture of differences no layer.
_ALL_PES = _NO_LAYER = -1


class PicturePanel:
    """The pictures of a window, and the way back from a place on one to its elements."""

    def __init__(self, source: ArraySource, window: ArraySlice) -> None:
        self._source, self._window, self._is_flat = source, window, len(window.rows) == 1
        if self._is_flat:
            self._lane = max(3, min(_LANE_HEIGHT, _MAP_HEIGHT // source.pes))
            width, height = _MAP_WIDTH, self._lane * source.pes
            overview = Overview.of(source, window, 1, _MAP_COLUMNS)
        else:
            width, height = _image_size(source.pes, window)
            overview = Overview.of(source, window, height // 2, width // 2)
        self._overview = overview
        self._down = Axis(window.rows, overview.tile[0], height)
        self._across = Axis(window.columns, overview.tile[1], width)
        self._is_wrong = _wrong_pixels(source, overview)
        self.caption = [*picture_caption(source, overview), "Click or drag to zoom."]

    def html(self, selected: ElementPosition | None) -> str:
        return self._heat_maps(selected) if self._is_flat else self._images(selected)

    def element_at(self, gesture: Gesture) -> ElementPosition:
        """The element that a pixel stands for: a wrong one, or the one whose colour it has."""
        source, (layer, pe) = self._source, map(int, gesture.area.split())
        pixel = self._pixel_at(gesture.start)
        if pe == _ALL_PES and layer != _NO_LAYER:
            pe = min(int(gesture.start[1] * source.pes), source.pes - 1)
        part = self._window.tiles(self._overview.tile, pixel)
        if source.mismatches:
            pes = range(source.pes) if layer == _NO_LAYER else [pe]
            is_wrong = part.part_of(source.mismatches.is_wrong)
            for each in pes:
                if len(places := np.argwhere(is_wrong[each])):
                    return ElementPosition(each, part.index_at(*places[0].tolist()))
        if layer == _NO_LAYER:
            return odd_one_at(source, difference_in(source, part) or part.index_at(0, 0))
        return ElementPosition(pe, shown_by_pixel(source, self._overview, layer, pe, pixel))

    def dragged_part(self, gesture: Gesture) -> ArraySlice:
        corners = np.sort([self._pixel_at(gesture.start), self._pixel_at(gesture.end)], axis=0)
        return self._window.tiles(self._overview.tile, *corners.tolist())

    def _pixel_at(self, place: Sequence[float]) -> tuple[int, int]:
        return self._down.pixel_at(place[1]), self._across.pixel_at(place[0])

    def _heat_maps(self, selected: ElementPosition | None) -> str:
        pes, lane = self._source.pes, self._lane
        step = 1 << max(0, math.ceil(math.log2(LABEL_HEIGHT / lane)))
        label = f"white-space:pre;line-height:{max(lane, LABEL_HEIGHT)}px"
        labels = [
            text("div", f"{label};height:{lane * min(step, pes - pe)}px", f"PE {pe}")
            for pe in range(0, pes, step)
        ]
        rings = [
            _ring(self._across.middle_of(x), (pe + 0.5) * lane)
            for pe, _, x in self._ringed(selected)
        ]
        cells, blank = [], element("div", "")
        for number, layer in enumerate(self._overview.layers):
            image = self._area(self._pixels(layer)[:, 0], number, _ALL_PES, rings)
            cells += [blank, _legend(layer), element("div", "", *labels), image]
        name, _, marks = self._differences()
        cells.append(text("div", f"line-height:{_STRIP_HEIGHT}px", name))
        cells.append(self._area(marks, _NO_LAYER, _ALL_PES, [], _STRIP_HEIGHT))
        cells += [text("div", "padding-top:2px", "index"), self._across.html_below()]
        columns = f"grid-template-columns:max-content {_MAP_WIDTH}px"
        return element("div", f"display:grid;{columns};gap:3px 8px;padding-right:8px", *cells)

    def _images(self, selected: ElementPosition | None) -> str:
        rings: list[list[str]] = [[] for _ in range(self._source.pes)]
        for pe, y, x in self._ringed(selected):
            rings[pe].append(_ring(self._across.middle_of(x), self._down.middle_of(y)))
        parts = []
        for number, layer in enumerate(self._overview.layers):
            figures = [
                (f"PE {pe}", self._area(pixels, number, pe, rings[pe]))
                for pe, pixels in enumerate(self._pixels(layer))
            ]
            if layer is self._overview.layers[-1]:
                name, is_marked, marks = self._differences()
                figures.append(
                    (name, self._area(marks, _NO_LAYER, _ALL_PES, self._rings_of(is_marked)))
                )
            parts += [_legend(layer), *self._rows_of(figures)]
        return "".join(parts)

    def _rows_of(self, figures: Sequence[tuple[str, str]]) -> Iterator[str]:
        """Named images, in rows that each share an axis."""
        most = 5 if self._source.pes <= _FEW_PES else 9
        title = f"white-space:pre;line-height:{LABEL_HEIGHT + 2}px"
        below = self._across.html_below()
        beside = element("div", "", text("div", title, " "), self._down.html_beside())
        for first in range(0, len(figures), most):
            row = [
                element("div", "margin-right:8px", text("div", title, name), image, below)
                for name, image in figures[first : first + most]
            ]
            yield element("div", "display:flex", beside, *row)

    def _area(
        self, pixels: Pixels, layer: int, pe: int, rings: Sequence[str], height: int = 0
    ) -> str:
        name = "each PE's values" if pe == _ALL_PES else f"PE {pe}"
        name = "the differences" if layer == _NO_LAYER else name
        width, height = self._across.length, height or self._down.length
        image = image_html(pixels, f"{width}px", f"{height}px", name)
        style = f"position:relative;width:{width}px;{DRAGGABLE}"
        drag = "x" if self._is_flat else "xy"
        return element("div", style, image, *rings, area=f"{layer} {pe}", drag=drag)

    def _pixels(self, layer: Layer) -> Pixels:
        pixels = value_pixels(layer.fractions)
        pixels[self._is_wrong] = WRONG_COLOUR[:3]
        return pixels

    def _differences(self) -> tuple[str, NDArray[np.bool_], Pixels]:
        """The name of the picture that sums up all PEs, the pixels that it marks, and itself."""
        if self._source.mismatches:
            is_wrong = np.asarray(self._is_wrong.any(axis=0))
            return "wrong", is_wrong, mask_pixels(is_wrong, WRONG_COLOUR)
        return "differ", self._overview.differs, mask_pixels(self._overview.differs)

    def _rings_of(self, is_marked: NDArray[np.bool_]) -> list[str]:
        return [
            _ring(self._across.middle_of(x), self._down.middle_of(y)) for y, x in _few(is_marked)
        ]

    def _ringed(self, selected: ElementPosition | None) -> list[list[int]]:
        """The PE, row and column of the selected pixel, and of the wrong ones if they are few."""
        pixels = _few(self._is_wrong)
        if selected and self._window.holds(selected.at):
            *_, row, column = (0, *selected.at)
            pixels.append([selected.pe, self._down.pixel_of(row), self._across.pixel_of(column)])
        return pixels


def _few(is_marked: NDArray[np.bool_]) -> list[list[int]]:
    """The places of the marks, unless they are too many for a ring each."""
    return np.argwhere(is_marked).tolist() if np.count_nonzero(is_marked) <= _MOST_RINGS else []


def _wrong_pixels(source: ArraySource, overview: Overview) -> NDArray[np.bool_]:
    if not source.mismatches:
        return np.zeros((source.pes, *overview.differs.shape), bool)
    marks = overview.window.part_of(source.mismatches.is_wrong)
    for axis, size in zip((2, 1), overview.tile[::-1], strict=True):
        marks = np.logical_or.reduceat(marks, np.arange(0, marks.shape[axis], size), axis)
    return marks


def _image_size(pes: int, window: ArraySlice) -> tuple[int, int]:
    """An image's width and height on the page."""
    side = 136 if pes <= _FEW_PES else 72
    spans = [span_of(window.columns), span_of(window.rows)]
    width, height = (max(side // 2, side * span // max(spans)) for span in spans)
    return width, height


def _ring(x: float, y: float) -> str:
    """A circle round a pixel, which alone is easy to miss."""
    place = f"position:absolute;left:{x - 9:.0f}px;top:{y - 9:.0f}px;width:18px;height:18px"
    look = "box-sizing:border-box;border:2px solid #fff;border-radius:50%;box-shadow:0 0 0 1px #000"
    return element("div", f"{place};{look};pointer-events:none")


def _legend(layer: Layer) -> str:
    parts = [text("b", MONO, layer.name)] if layer.name else []
    if layer.labels:
        low, high = (text("span", MONO, label) for label in layer.labels)
        scale = element("span", f"width:120px;height:10px;background:{css_gradient()}")
        parts += [low, scale, high]
    if not layer.is_finite:
        parts.append(text("span", "", "NaN and infinity are pink."))
    return element("div", "display:flex;align-items:center;gap:6px;margin-top:4px", *parts)
