"""A window of an array on every PE: numbers if they fit, or else a heat map or images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.html import FAINT, MONO, element, grid, text
from .captions import picture_caption, table_caption
from .colours import Pixels, css_gradient, image_html, mask_pixels, value_pixels
from .fields import comparable_bits
from .numbers import number_texts
from .overview import Layer, Overview
from .window import ArraySlice, ArraySource

_MAP_COLUMNS = 256
_MAP_WIDTH = 512
_MAP_HEIGHT = 320
_CAPTION_WIDTH = 560
_LANE_HEIGHT = 20
_LABEL_HEIGHT = 14
_FEW_PES = 8
_SMALL = f"{FAINT};font-size:85%"
_WRAPPED = "display:flex;flex-wrap:wrap;gap:4px 12px"


def panel_html(source: ArraySource, window: ArraySlice) -> str:
    if window.is_readable:
        values = window.read_from(source)
        is_different = differs_from_majority(values)
        body, caption = (
            _tables(values, is_different, window),
            table_caption(source, window, is_different),
        )
    else:
        if len(window.rows) == 1:
            overview = Overview.of(source, window, 1, _MAP_COLUMNS)
            body = _heat_maps(overview)
        else:
            width, height = _image_size(source.pes, window)
            overview = Overview.of(source, window, height // 2, width // 2)
            body = _images(overview, width, height)
        caption = picture_caption(source, overview)
    scrolled = element("div", "max-height:440px;overflow:auto", body)
    footer = text("div", f"{_SMALL};max-width:{_CAPTION_WIDTH}px", " ".join(caption))
    return element("div", "line-height:1.4", scrolled, footer)


def differs_from_majority(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which PEs differ from what most hold at each index. With no majority, they all do."""
    bits = comparable_bits(values)
    is_different: NDArray[np.bool_] = bits != np.sort(bits, axis=0)[len(bits) // 2]
    is_different |= 2 * is_different.sum(axis=0) >= len(bits)
    return is_different


def _tables(values: NDArray[Any], is_different: NDArray[np.bool_], window: ArraySlice) -> str:
    texts, pes = number_texts(values), range(len(values))
    if len(window.rows) == 1:
        return _table("PE", pes, window.columns, [rows[0] for rows in texts], is_different[:, 0])
    tables = [
        _table(f"PE {pe}", window.rows, window.columns, texts[pe], is_different[pe]) for pe in pes
    ]
    return element("div", _WRAPPED, *tables)


def _table(
    corner: str,
    names: range,
    columns: range,
    texts: list[list[str]],
    is_different: NDArray[np.bool_],
) -> str:
    rows = [[str(name), *row] for name, row in zip(names, texts, strict=True)]
    marked = {(y, x) for y, x in np.argwhere(is_different).tolist()}
    return grid([corner, *(f"[{column}]" for column in columns)], rows, marked)


def _heat_maps(overview: Overview) -> str:
    """A heat map of PE by index for each field."""
    pes, width = len(overview.layers[0].fractions), f"{_MAP_WIDTH}px"
    lane = max(3, min(_LANE_HEIGHT, _MAP_HEIGHT // pes))
    step = 1 << max(0, math.ceil(math.log2(_LABEL_HEIGHT / lane)))
    label = f"{_SMALL};white-space:pre;line-height:{max(lane, _LABEL_HEIGHT)}px"
    labels = [
        text("div", f"{label};height:{lane * min(step, pes - pe)}px", f"PE {pe}")
        for pe in range(0, pes, step)
    ]
    cells, blank = [], element("div", "")
    for layer in overview.layers:
        pixels = value_pixels(layer.fractions[:, 0])
        cells += [blank, _legend(layer), element("div", "", *labels)]
        cells.append(image_html(pixels, width, f"{lane * pes}px", "each PE's values"))
    ends = (text("span", _SMALL, f"[{overview.window.columns[end]}]") for end in (0, -1))
    cells += [
        text("div", f"{_SMALL};line-height:10px", "differ"),
        image_html(mask_pixels(overview.differs), width, "8px", "where PEs differ"),
        blank,
        element("div", "display:flex;justify-content:space-between", *ends),
    ]
    return element(
        "div", f"display:grid;grid-template-columns:max-content {width};gap:3px 6px", *cells
    )


def _image_size(pes: int, window: ArraySlice) -> tuple[int, int]:
    """An image's width and height on the page."""
    side = 144 if pes <= _FEW_PES else 72
    spans = [axis[-1] - axis[0] + 1 for axis in (window.columns, window.rows)]
    width, height = (max(side // 4, side * span // max(spans)) for span in spans)
    return width, height


def _images(overview: Overview, width: int, height: int) -> str:
    """An image for each field and PE."""

    def figure(name: str, pixels: Pixels) -> str:
        image = image_html(pixels, f"{width}px", f"{height}px", name)
        return element("div", "", text("div", _SMALL, name), image)

    parts = []
    for layer in overview.layers:
        images = value_pixels(layer.fractions)
        figures = [figure(f"PE {pe}", pixels) for pe, pixels in enumerate(images)]
        if layer is overview.layers[-1]:
            figures.append(figure("differ", mask_pixels(overview.differs)))
        parts += [_legend(layer), element("div", _WRAPPED, *figures)]
    return "".join(parts)


def _legend(layer: Layer) -> str:
    style = f"{MONO};font-size:85%"
    parts = [text("b", style, layer.name)] if layer.name else []
    if layer.labels:
        low, high = (text("span", style, label) for label in layer.labels)
        scale = element("span", f"width:120px;height:8px;background:{css_gradient()}")
        parts += [low, scale, high]
    if not layer.is_finite:
        parts.append(text("span", _SMALL, "NaN and infinity are pink."))
    return element("div", "display:flex;align-items:center;gap:6px;margin-top:4px", *parts)
