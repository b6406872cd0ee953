"""Lets a view read and reduce a symmetric array, without keeping the array alive."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends.contract import Pointer
from ..backends.reduction import merged, reduce_copies
from ..backends.tiling import WORDS, Tiling
from ..errors import ArrayLost
from ..workers.commands import Gather, Reduce
from .memory import Memory
from .reduction_kernel import has_kernel, reduce_with_kernel

# Up to this much, over all PEs, is reduced in this process, and so needs no kernel to be built.
_DOWNLOADED_BYTES = 1 << 20


class Sampler:
    """The `Reader` of a symmetric array."""

    def __init__(self, memory: Memory, start: int, dtype: np.dtype[Any]) -> None:
        self._memory, self._changes = weakref.ref(memory), memory.changes
        self._start, self._dtype = start, dtype

    @property
    def remark(self) -> str:
        if self._live_memory().changes == self._changes:
            return ""
        return "These are its values now: it has been written, or passed to a launch, since."

    def read(self, starts: Sequence[int], columns: range) -> NDArray[Any]:
        memory, size = self._live_memory(), self._dtype.itemsize
        first = memory.allocation.buffer.offset + self._start + columns.start * size
        reads = [Gather(first + n * size, size, len(columns), columns.step * size) for n in starts]
        with memory.session.turn() as workers:
            data = b"".join(row for rows in workers.ask(*reads) for row in rows)
        return np.frombuffer(data, self._dtype).reshape(-1, len(starts), len(columns))

    def reduce(self, tiling: Tiling) -> NDArray[np.uint64]:
        memory = self._live_memory()
        session, buffer = memory.session, memory.allocation.buffer
        pes, start = session.backend.pes, self._start + tiling.start
        offset, tiling = buffer.offset + start, tiling._replace(start=0)
        if pes * tiling.nbytes <= _DOWNLOADED_BYTES:
            return reduce_copies(tiling, session.download(offset, tiling.nbytes, range(pes)))
        if not has_kernel(session):
            with session.turn() as workers:
                answers = [each[0] for each in workers.ask(Reduce(offset, tiling.nbytes, tiling))]
            if None not in answers:
                shape = (*tiling.shape, WORDS)
                return merged([np.frombuffer(each, np.uint64).reshape(shape) for each in answers])
        return reduce_with_kernel(session, Pointer(buffer, start, "array", 1), tiling)

    def _live_memory(self) -> Memory:
        if (memory := self._memory()) is None:
            raise ArrayLost("this array is gone: it was freed")
        return memory
