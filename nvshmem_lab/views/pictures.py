"""Plots, which stay in a saved notebook. They are grey on nothing, so that they suit any theme."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ..errors import ArgumentError
from .colours import as_numbers
from .window import Source, Window

_GREY = "#858585"
_STYLE: Any = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], _GREY),
    **dict.fromkeys(["xtick.color", "ytick.color", "grid.color"], _GREY),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], "none"),
    "text.parse_math": False,  # names are the user's, and may hold dollar signs
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_WIDTH_INCHES = 7
_MOST_PIXELS = 256
_IMAGES_IN_A_ROW = 8


class Picture:
    """A Matplotlib `figure` that displays itself."""

    def __init__(self, title: str, height: float) -> None:
        self._title = title
        self.figure = Figure((_WIDTH_INCHES, height), dpi=96, layout="constrained")

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(_STYLE):  # ticks are only made now
            self.figure.savefig(file, format="png", metadata={"Software": None})
        return file.getvalue()

    def __repr__(self) -> str:
        return f"<Picture of {self._title}>"


@contextlib.contextmanager
def _drawing(title: str, height: float) -> Iterator[Picture]:
    with matplotlib.rc_context(_STYLE):
        yield Picture(title, height)


def array_picture(source: Source, index: str = "") -> Picture:
    """A PE-by-index heat map, or an image for each PE."""
    window = Window.parse(source.shape, index)
    numbers = as_numbers(window.thinned(_MOST_PIXELS).read_from(source).values)
    if numbers is None:
        raise ArgumentError(f"records have no one colour: plot a field of {source.dtype}")
    left, right, top, bottom = (a[n] for a in (window.columns, window.rows) for n in (0, -1))
    is_flat = len(window.rows) == 1
    across = 1 if is_flat else min(source.pes, _IMAGES_IN_A_ROW)
    down = 1 if is_flat else math.ceil(source.pes / across)
    height = min(4, 0.9 + source.pes / 4) if is_flat else 0.6 + down * min(2.4, 6 / across)
    with _drawing(source.name, height) as picture:
        axes = picture.figure.subplots(
            down, across, squeeze=False, sharex=True, sharey=True
        ).ravel()
        bottom, top = (source.pes - 1, 0) if is_flat else (bottom, top)
        extent = (left - 0.5, right + 0.5, bottom + 0.5, top - 0.5)
        norm = matplotlib.colors.Normalize()
        norm.autoscale(matplotlib.cbook.safe_masked_invalid(numbers))
        for pe, plane in enumerate([numbers[:, 0]] if is_flat else numbers):
            image = axes[pe].imshow(
                plane, norm=norm, extent=extent, aspect="auto", interpolation="nearest"
            )
            axes[pe].set(
                **{"xlabel": "index", "ylabel": "PE"} if is_flat else {"title": f"PE {pe}"}
            )
        for unused in axes[source.pes :]:
            unused.set_visible(False)
        for axis in (axes[0].xaxis, axes[0].yaxis):
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        picture.figure.colorbar(image, ax=list(axes), label=source.name, pad=0.02, aspect=10)
    return picture


def line_picture(
    title: str,
    x_label: str,
    y_label: str,
    unit: str,
    lines: Mapping[str, Sequence[tuple[Any, float]]],
) -> Picture:
    """An axis that spans orders of magnitude is logarithmic."""
    with _drawing(f"{y_label} by {x_label}", 3.2) as picture:
        axes = picture.figure.subplots()
        for name, points in lines.items():
            axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
        xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
        if _is_wide(xs):
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:.10g}")
        if _is_wide(ys):
            axes.set_yscale("log")
        else:
            axes.set_ylim(0, 1.1 * max(ys) or 1)
        axes.yaxis.set_major_formatter(EngFormatter(unit))
        axes.yaxis.set_minor_formatter("")
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(title, fontsize=9)
        axes.grid()
        if len(lines) > 1:
            axes.legend()
    return picture


def _is_wide(values: Sequence[Any]) -> bool:
    return not isinstance(values[0], str) and 0 < 16 * min(values) <= max(values)
