"""The worker's window for bulk data, as memory that the GPU copies to and from by itself."""

from __future__ import annotations

from ...contract import LONE_BYTES
from .driver import cuda


class PinnedWindow:
    """A channel's shared memory, page-locked for the GPU.

    Pinning takes milliseconds, so it waits for the first large copy.
    """

    def __init__(self, memory: memoryview) -> None:
        self.is_pinned = False
        self._memory = memory
        self._has_tried = False

    def prepare_for(self, nbytes: int) -> None:
        if self._fits(nbytes) and not self._has_tried:
            self._has_tried = True
            # A sandbox may refuse, and then the driver stages each copy.
            (error,) = cuda.cuMemHostRegister(self._memory, len(self._memory), 0)
            self.is_pinned = not error

    def buffer_for(self, nbytes: int) -> bytearray | memoryview:
        """Where a read of this size goes."""
        self.prepare_for(nbytes)
        return self._memory[:nbytes] if self._fits(nbytes) else bytearray(nbytes)

    def _fits(self, nbytes: int) -> bool:
        return LONE_BYTES <= nbytes <= len(self._memory)
