"""A window of an array on every PE: numbers if they fit, or else a heat map or images."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .colours import GRADIENT, Scale, as_numbers, image_html, mask_pixels
from .html import FAINT, MONO, element, grid, text
from .summary import number_text
from .window import READABLE, Source, Window

_READ_WHOLE = 1 << 16  # elements, over all PEs
_MAP_COLUMNS = 256
_MAP_WIDTH = 512
_MAP_HEIGHT = 320
_LANE_HEIGHT = 20
_LABEL_HEIGHT = 14
_FEW_PES = 8
_SMALL = f"{FAINT};font-size:85%"
_WRAPPED = "display:flex;flex-wrap:wrap;gap:4px 12px"


def first_window(source: Source) -> Window:
    whole = Window.parse(source.shape)
    return _readable(whole) if source.dtype.type is np.void else whole


def panel_html(source: Source, window: Window) -> str:
    """A large window is only sampled, so that it takes no longer than a small one."""
    is_flat = len(window.rows) == 1
    most = _MAP_COLUMNS if is_flat else 96 if source.pes <= _FEW_PES else 48
    is_small = source.pes * len(window.rows) * len(window.columns) <= _READ_WHOLE
    shown = window if is_small else window.thinned(most)
    shown = _readable(window) if source.dtype.type is np.void else shown
    values, remark = shown.read_from(source)
    is_odd, numbers = odd_ones_out(values), as_numbers(values)
    remarks = [_agreement(is_odd), remark]
    if numbers is None or shown.is_readable:
        body = _table(values, is_odd, shown) if is_flat else _tables(values, is_odd, shown)
    else:
        scale = Scale.of(numbers)
        draw = _heat_map if is_flat else _images
        body = draw(*_shrunk(numbers, is_odd, most), scale, shown) + _legend(scale, numbers)
    if shown != window:
        remarks.insert(0, f"Showing [{shown}].")
    scrolled = element("div", "max-height:440px;overflow:auto", body)
    footer = text("div", _SMALL, " ".join(filter(None, remarks)))
    return element("div", "line-height:1.4", scrolled, footer)


def odd_ones_out(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which PEs differ from what most hold at each index. With no majority, they all do."""
    # By their bits, so that records and NaNs compare too.
    size = values.dtype.itemsize
    bits = np.ascontiguousarray(values).view(f"u{size}" if size in (1, 2, 4, 8) else f"S{size}")
    is_odd: NDArray[np.bool_] = bits != np.sort(bits, axis=0)[len(bits) // 2]
    is_odd |= 2 * is_odd.sum(axis=0) >= len(bits)
    return is_odd


def _shrunk(numbers: NDArray[Any], is_odd: NDArray[Any], most: int) -> tuple[Any, Any]:
    """At most this many pixels a side. A pixel is marked if any element behind it is."""
    for axis in (1, 2):
        starts = np.arange(0, numbers.shape[axis], math.ceil(numbers.shape[axis] / most))
        numbers, is_odd = numbers.take(starts, axis), np.logical_or.reduceat(is_odd, starts, axis)
    return numbers, is_odd


def _readable(window: Window) -> Window:
    return replace(window, axes=tuple(axis[:READABLE] for axis in window.axes))


def _agreement(is_odd: NDArray[np.bool_]) -> str:
    places, differing = math.prod(is_odd.shape[1:]), int(is_odd.any(axis=0).sum())
    if len(is_odd) == 1:
        return ""
    if not differing:
        return "The same on every PE."
    return f"PEs differ at {differing} of the {places} indices shown, marked in orange."


def _numbers(corner: str, names: range, columns: range, values: Any, is_odd: Any) -> str:
    rows = [[str(name), *map(number_text, row)] for name, row in zip(names, values, strict=True)]
    marked = {(y, x) for y, x in np.argwhere(is_odd).tolist()}
    return grid([corner, *(f"[{column}]" for column in columns)], rows, marked)


def _table(values: NDArray[Any], is_odd: NDArray[np.bool_], window: Window) -> str:
    return _numbers("PE", range(len(values)), window.columns, values[:, 0], is_odd[:, 0])


def _tables(values: NDArray[Any], is_odd: NDArray[np.bool_], window: Window) -> str:
    tables = [
        _numbers(f"PE {pe}", window.rows, window.columns, values[pe], is_odd[pe])
        for pe in range(len(values))
    ]
    return element("div", _WRAPPED, *tables)


def _heat_map(numbers: NDArray[Any], is_odd: NDArray[Any], scale: Scale, window: Window) -> str:
    pes, width = len(numbers), f"{_MAP_WIDTH}px"
    lane = max(3, min(_LANE_HEIGHT, _MAP_HEIGHT // pes))
    step = 1 << max(0, math.ceil(math.log2(_LABEL_HEIGHT / lane)))
    label = f"{_SMALL};white-space:pre;line-height:{max(lane, _LABEL_HEIGHT)}px"
    labels = [
        text("div", f"{label};height:{lane * min(step, pes - pe)}px", f"PE {pe}")
        for pe in range(0, pes, step)
    ]
    ends = (text("span", _SMALL, f"[{window.columns[end]}]") for end in (0, -1))
    cells = [
        element("div", "", *labels),
        image_html(scale.pixels(numbers[:, 0]), width, f"{lane * pes}px", "each PE's values"),
        text("div", f"{_SMALL};line-height:10px", "differ"),
        image_html(mask_pixels(is_odd), width, "8px", "where PEs differ"),
        element("div", ""),
        element("div", "display:flex;justify-content:space-between", *ends),
    ]
    return element(
        "div", f"display:grid;grid-template-columns:max-content {width};gap:3px 6px", *cells
    )


def _images(numbers: NDArray[Any], is_odd: NDArray[Any], scale: Scale, window: Window) -> str:
    side = 144 if len(numbers) <= _FEW_PES else 72
    spans = [axis[-1] - axis[0] + 1 for axis in (window.columns, window.rows)]
    width, height = (f"{max(side // 4, side * span // max(spans))}px" for span in spans)
    images = {f"PE {pe}": pixels for pe, pixels in enumerate(scale.pixels(numbers))}
    images["differ"] = mask_pixels(is_odd)
    figures = (
        element("div", "", text("div", _SMALL, name), image_html(pixels, width, height, name))
        for name, pixels in images.items()
    )
    return element("div", _WRAPPED, *figures)


def _legend(scale: Scale, numbers: NDArray[Any]) -> str:
    low, high = (text("span", f"{MONO};font-size:85%", number_text(end)) for end in scale)
    bar = element("span", f"width:120px;height:8px;background:{GRADIENT}")
    pink = text("span", _SMALL, "" if np.isfinite(numbers).all() else "NaN and infinity are pink.")
    return element(
        "div", "display:flex;align-items:center;gap:6px;margin-top:4px", low, bar, high, pink
    )
