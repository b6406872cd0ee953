"""The memory that a pool's CPU PEs share. It belongs to the pool, and so outlives the workers.

    [what the PEs know of each other][PE 0's heap][for its malloc][its variables][PE 1's heap]…

It is sparse: a page costs nothing until it is touched.
"""

from __future__ import annotations

import ctypes
import mmap
import os

from ...support.sizes import round_up
from .layout import STRUCTS

HEAP_BYTES = 1 << 35
MALLOC_OFFSET = HEAP_BYTES
STRIDE = HEAP_BYTES + (1 << 33)
_PRIVATE_OFFSET = MALLOC_OFFSET + (1 << 29)
_HEADER_BYTES = 1 << 20


def open_arena(pes: int) -> int:
    descriptor = os.memfd_create("nvshmem_lab-arena")
    os.ftruncate(descriptor, _HEADER_BYTES + pes * STRIDE)
    return descriptor


def address_of(buffer: mmap.mmap | bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def private_memory(nbytes: int) -> mmap.mmap:
    no_reserve = getattr(mmap, "MAP_NORESERVE", 0x4000)
    return mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)


class Arena:
    def __init__(self, descriptor: int, pes: int) -> None:
        self.pes = pes
        self._descriptor = descriptor
        self._memory = mmap.mmap(descriptor, 0)
        self._view = memoryview(self._memory)
        self.peers = (STRUCTS.Peer * pes).from_buffer(self._memory)
        self._taken: dict[int, int] = {}

    @property
    def resident_bytes(self) -> int:
        return os.fstat(self._descriptor).st_blocks * 512

    def address(self, pe: int, offset: int) -> int:
        return ctypes.addressof(self.peers) + position(pe, offset)

    def view(self, pe: int, offset: int, nbytes: int) -> memoryview:
        return self._view[position(pe, offset) : position(pe, offset + nbytes)]

    def clear(self, pe: int, offset: int, nbytes: int) -> None:
        """Zero whole pages, by giving them back to the system."""
        try:
            self._memory.madvise(mmap.MADV_REMOVE, position(pe, offset), nbytes)
        except OSError:  # a sandbox's kernel may not have it
            ctypes.memset(self.address(pe, offset), 0, nbytes)

    def take_private(self, pe: int, nbytes: int) -> int | None:
        """Zeroed room beyond the heap. All PEs ask in one order, and so get the same offset."""
        offset, nbytes = _PRIVATE_OFFSET, round_up(nbytes + 1, mmap.PAGESIZE)
        for start, size in sorted(self._taken.items()):
            if start - offset >= nbytes:
                break
            offset = start + size
        if offset + nbytes > STRIDE:
            return None
        self._taken[offset] = nbytes
        self.clear(pe, offset, nbytes)
        return offset

    def give_back_private(self, pe: int, offset: int) -> None:
        self.clear(pe, offset, self._taken.pop(offset))


def position(pe: int, offset: int) -> int:
    """Where a PE's offset lies in the arena's file."""
    return _HEADER_BYTES + pe * STRIDE + offset
