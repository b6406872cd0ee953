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

_ZOOM = 4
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
    """An array on every PE, of which a view fetches only what it shows."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pes: int
    reader: Reader

    @classmethod
    def of(cls, name: str, rows: NDArray[Any]) -> ArraySource:
        """From an array that has a row for each PE."""
        return cls(name, rows.shape[1:], rows.dtype, len(rows), LocalReader(rows))


@dataclass(frozen=True)
class ArraySlice:
    """The part of an array that is on show.

    A range on each axis. All but the last two hold one index.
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

    def zoomed(self, direction: int) -> ArraySlice:
        """A smaller window with the same corner, or with -1 a larger one."""
        axes = list(self.axes)
        for number in range(len(axes))[-2:]:
            axis, size = axes[number], self.shape[number]
            span = axis[-1] - axis[0] + 1
            wanted = min(span, max(READABLE, span // _ZOOM)) if direction > 0 else span * _ZOOM
            axes[number] = _moved(range(min(wanted, size)), axis.start, size)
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


def _moved(axis: range, start: int, size: int) -> range:
    """As many indices, as near to `start` as fits."""
    extent = axis[-1] - axis[0] + 1
    start = max(0, min(start, size - extent))
    return range(start, start + extent, axis.step)


def _slice_text(axis: range) -> str:
    if len(axis) == 1:
        return str(axis[0])
    return f"{axis[0]}:{axis[-1] + 1}" + (f":{axis.step}" if axis.step > 1 else "")
