"""Lets a view read a few elements of a symmetric array, without keeping the array alive."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ArrayLost
from ..views.window import Sample
from ..workers.commands import Gather

if TYPE_CHECKING:
    from .array import Memory

_CHANGED = "These are its values now: it has been written, or passed to a launch, since."


class Sampler:
    def __init__(self, memory: Memory, start: int, dtype: np.dtype[Any]) -> None:
        self._memory, self._changes = weakref.ref(memory), memory.changes
        self._start, self._dtype = start, dtype

    def __call__(self, starts: Sequence[int], columns: range) -> Sample:
        if (memory := self._memory()) is None:
            raise ArrayLost("this array is gone: it was freed")
        size = self._dtype.itemsize
        first = memory.allocation.buffer.offset + self._start + columns.start * size
        reads = [Gather(first + n * size, size, len(columns), columns.step * size) for n in starts]
        with memory.session.turn() as workers:
            data = b"".join(row for rows in workers.ask(*reads) for row in rows)
        values = np.frombuffer(data, self._dtype).reshape(-1, len(starts), len(columns))
        return Sample(values, _CHANGED * (memory.changes != self._changes))
