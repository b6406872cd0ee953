"""One PE's heap for `malloc` in kernels.

Its memory and its books are in the arena, because a checked launch runs in another process.
"""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass, field
from typing import Any

from ...contract import UNWRITTEN
from ..arena import MALLOC_OFFSET, Arena
from ..layout import STRUCTS, C, slot_base

MOST_CAPACITY = 128 << 20
_BOOKS_BYTES = 4 << 20
_HEADER = struct.Struct("<QQ")  # the books' version and length


@dataclass
class _Books:
    """`blocks` has an offset and a size for each slot, and `spare` lists offsets by size class."""

    blocks: dict[int, tuple[int, int]] = field(default_factory=dict)
    spare: dict[int, list[int]] = field(default_factory=dict)
    free_slots: list[int] = field(default_factory=list)
    used: int = 0
    end: int = MALLOC_OFFSET + _BOOKS_BYTES


class MallocHeap:
    """It keeps a processor's `regions` in step. Call `load` before a launch, and `store` after."""

    def __init__(self, arena: Arena, pe: int, regions: Any) -> None:
        self._arena, self._pe, self._regions = arena, pe, regions
        self.capacity = 8 << 20  # as on a GPU
        self._stored = arena.view(pe, MALLOC_OFFSET, _BOOKS_BYTES)
        self._books, self._version, self._has_changed = _Books(), 0, False

    def reset(self) -> None:
        """Forget what earlier workers allocated."""
        _HEADER.pack_into(self._stored, 0, 0, 0)

    def load(self) -> None:
        version, length = _HEADER.unpack_from(self._stored)
        if version == self._version:
            return
        for slot in self._books.blocks:
            self._regions[slot] = (0, 0, 0, False)
        self._books = pickle.loads(self._stored[_HEADER.size :][:length])
        self._version = version
        for slot in self._books.blocks:
            self._map(slot)

    def store(self) -> None:
        if self._has_changed:
            data = pickle.dumps(self._books)
            self._version, self._has_changed = self._version + 1, False
            self._stored[_HEADER.size :][: len(data)] = data
            _HEADER.pack_into(self._stored, 0, self._version, len(data))

    def malloc(self, nbytes: int) -> int:
        books = self._books
        slot = books.free_slots[-1] if books.free_slots else C.FIRST_MALLOC_SLOT + len(books.blocks)
        if slot == C.FIRST_VARIABLE_SLOT or not 0 < nbytes <= self.capacity - books.used:
            return 0
        del books.free_slots[-1:]
        if spare := books.spare.get(_size_class(nbytes)):
            offset = spare.pop()
        else:
            offset, books.end = books.end, books.end + _size_class(nbytes)
        books.blocks[slot] = offset, nbytes
        books.used += nbytes
        self._has_changed = True
        words = -(-nbytes // len(UNWRITTEN))
        self._arena.view(self._pe, offset, words * len(UNWRITTEN))[:] = UNWRITTEN * words
        self._map(slot)
        return slot_base(slot)

    def free(self, address: int) -> bool:
        books, slot = self._books, address >> C.SLOT_SHIFT
        if slot not in books.blocks or address != slot_base(slot):
            return False
        offset, nbytes = books.blocks.pop(slot)
        books.spare.setdefault(_size_class(nbytes), []).append(offset)
        books.free_slots.append(slot)
        books.used -= nbytes
        self._has_changed = True
        self._regions[slot] = (0, 0, 0, False)
        return True

    def _map(self, slot: int) -> None:
        offset, nbytes = self._books.blocks[slot]
        host = self._arena.address(self._pe, offset)
        self._regions[slot] = STRUCTS.Region(slot_base(slot), nbytes, host, may_be_unwritten=True)


def _size_class(nbytes: int) -> int:
    return max(16, 1 << (nbytes - 1).bit_length())
