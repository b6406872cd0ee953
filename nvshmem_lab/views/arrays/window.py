"""The part of an array that is on show, and the ways to move it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...backends.reduction import reduce_copies
from ...backends.tiling import Tiling
from ...errors import ArgumentError
from ...support.sizes import strides_of
from .mismatches import Index, Mismatches, Writer

_ROW_ZOOM, _PLANE_ZOOM = 64, 8  # on each axis
_CLOSE = 8  # the rows and columns round one element
# A window of at most this many rows and columns is shown as numbers.
READABLE = 16


class Reader(Protocol):
    """Access to every PE's copy of an array."""

    @property
    def remark(self) -> str:
        """A sentence if the values may have changed since the view was made, or else nothing."""

    def read(self, starts: Sequence[int], columns: range) -> NDArray[Any]:
        """These columns of the rows that start at these flat indices, by PE, row and column."""

    def reduce(self, tiling: Tiling) -> NDArray[np.uint64]:
        """The reduced tiles, by PE, row, column and word."""


class LocalReader:
    """The `Reader` of a NumPy array that has a row for each PE."""

    remark = ""

    def __init__(self, rows: NDArray[Any]) -> None:
        self._flat = np.ascontiguousarray(rows).reshape(len(rows), math.prod(rows.shape[1:]))

    def read(self, starts: Sequence[int], columns: range) -> NDArray[Any]:
        return np.asarray(self._flat[:, np.add.outer(starts, columns)])

    def reduce(self, tiling: Tiling) -> NDArray[np.uint64]:
        return reduce_copies(tiling, self._flat.view(np.uint8))


class ArraySource(NamedTuple):
    """An array on every PE, of which a view fetches only what it shows.

    It has a `writer` after a checked launch, and `mismatches` if `expect` found any.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pes: int
    reader: Reader
    writer: Writer | None = None
    mismatches: Mismatches | None = None

    @classmethod
    def of(cls, name: str, rows: NDArray[Any]) -> ArraySource:
        """From an array that has a row for each PE."""
        return cls(name, rows.shape[1:], rows.dtype, len(rows), LocalReader(rows))


@dataclass(frozen=True)
class ArraySlice:
    """A window: the part of an array that is on show.

    It has a range on each axis. All but the last two hold one index.
    """

    shape: tuple[int, ...]
    axes: tuple[range, ...]

    @classmethod
    def parse(cls, shape: tuple[int, ...], text: str = "") -> ArraySlice:
        """The window that a NumPy index picks. Axes left out are whole, or at 0 if they lead."""
        shape = shape or (1,)
        if 0 in shape:
            raise ArgumentError(f"an array of shape {shape} has nothing to show")
        parts = [part for part in text.strip().strip("[]").split(",") if part.strip()]
        if len(parts) > len(shape):
            raise ArgumentError(f"{len(parts)} indices are too many for shape {shape}")
        parts += [":"] * (len(shape) - len(parts))
        axes = [_range(part, size) for part, size in zip(parts, shape, strict=True)]
        return cls(shape, (*(axis[:1] for axis in axes[:-2]), *axes[-2:]))

    @property
    def rows(self) -> range:
        return self.axes[-2] if len(self.axes) > 1 else range(1)

    @property
    def columns(self) -> range:
        return self.axes[-1]

    @property
    def is_readable(self) -> bool:
        return max(len(self.rows), len(self.columns)) <= READABLE

    @property
    def is_whole(self) -> bool:
        return tuple(map(len, self.axes)) == self.shape

    @property
    def row_starts(self) -> range:
        """The flat index at which each row starts."""
        strides, rows, width = strides_of(self.shape), self.rows, self.shape[-1]
        plane = sum(axis[0] * stride for axis, stride in zip(self.axes[:-2], strides, strict=False))
        return range(plane + rows.start * width, plane + rows.stop * width, rows.step * width)

    def read_from(self, source: ArraySource) -> NDArray[Any]:
        """The window's elements, by PE, row and column."""
        return source.reader.read(self.row_starts, self.columns)

    def part_of(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The same of an array in this process, which has a row for each PE."""
        part = rows[:, *(slice(axis.start, axis.stop, axis.step) for axis in self.axes)]
        return part.reshape(len(rows), len(self.rows), len(self.columns))

    def holds(self, index: Index) -> bool:
        return all(at in axis for at, axis in zip(index, self.axes, strict=True))

    def index_at(self, row: int, column: int) -> Index:
        """The array's index for a row and a column of the window."""
        leading = (axis[0] for axis in self.axes[:-2])
        return (*leading, self.rows[row], self.columns[column])[-len(self.axes) :]

    def tiles(
        self, tile: tuple[int, int], first: Sequence[int], last: Sequence[int] | None = None
    ) -> ArraySlice:
        """The part from one tile to another, each given by its row and column. Or just one."""
        spans = zip((self.rows, self.columns), tile, first, last or first, strict=True)
        axes = [axis[start * size : (end + 1) * size] for axis, size, start, end in spans]
        return replace(self, axes=(*self.axes[:-2], *axes[-len(self.axes) :]))

    def paged(self, direction: int) -> ArraySlice:
        """The next window in reading order, or with -1 the one before. It stops at the ends."""
        axes = list(self.axes)
        for number, size in reversed(list(enumerate(self.shape))):
            axis = axes[number]
            span = len(axis) * axis.step
            can_move = axis.start + span < size if direction > 0 else axis.start >= axis.step
            if can_move:
                axes[number] = _moved(axis, axis.start + direction * span, size)
                return replace(self, axes=tuple(axes))
            axes[number] = _moved(axis, 0 if direction > 0 else size, size)
        return self

    def zoomed_in(self, index: Index) -> ArraySlice:
        """A smaller window round an index, unless this one is readable already."""
        if self.is_readable:
            return self
        zoom = _ROW_ZOOM if len(self.rows) == 1 else _PLANE_ZOOM
        spans = [span_of(axis) // zoom for axis in self.axes[-2:]]
        if max(spans) <= READABLE:
            spans = [_CLOSE] * len(spans)
        pairs = zip(spans, self.axes[-2:], strict=True)
        return self._around(index, [min(max(span, _CLOSE), span_of(axis)) for span, axis in pairs])

    def zoomed_out(self) -> ArraySlice:
        is_one_row = len(self.shape) == 1 or self.shape[-2] == 1
        zoom = _ROW_ZOOM if is_one_row else _PLANE_ZOOM
        middle = tuple(axis[len(axis) // 2] for axis in self.axes)
        return self._around(middle, [span_of(axis) * zoom for axis in self.axes[-2:]])

    def close_to(self, index: Index) -> ArraySlice:
        """A readable window round an index."""
        return self._around(index, [_CLOSE] * len(self.axes[-2:]))

    def _around(self, index: Index, spans: Sequence[int]) -> ArraySlice:
        """`spans` are for the last axes."""
        spans = [*(1 for _ in index[:-2]), *spans]
        axes = (
            _moved(range(min(span, size)), at - span // 2, size)
            for at, span, size in zip(index, spans, self.shape, strict=True)
        )
        return replace(self, axes=tuple(axes))

    def __str__(self) -> str:
        return ", ".join(map(_slice_text, self.axes))


def _range(text: str, size: int) -> range:
    try:
        numbers = [int(part) if part.strip() else None for part in text.split(":")]
        chosen = range(size)[slice(*numbers) if ":" in text else int(text)]
    except IndexError:
        raise ArgumentError(f"{text.strip()} is outside an axis of {size}") from None
    except (TypeError, ValueError):
        raise ArgumentError(f"{text.strip()!r} is not an index or a slice such as 8:24") from None
    chosen = chosen if isinstance(chosen, range) else range(chosen, chosen + 1)
    if not chosen or chosen.step < 0:
        raise ArgumentError(f"{text.strip()} is empty or runs backwards on an axis of {size}")
    return chosen if len(chosen) > 1 else range(chosen[0], chosen[0] + 1)  # a step can be huge


def span_of(axis: range) -> int:
    """How many indices lie from its first to its last, those that it steps over included."""
    return axis[-1] - axis[0] + 1


def _moved(axis: range, start: int, size: int) -> range:
    """As many indices, as near to `start` as fits."""
    extent = span_of(axis)
    start = max(0, min(start, size - extent))
    return range(start, start + extent, axis.step)


def _slice_text(axis: range) -> str:
    if len(axis) == 1:
        return str(axis[0])
    return f"{axis[0]}:{axis[-1] + 1}" + (f":{axis.step}" if axis.step > 1 else "")
