"""What the runtime asks of Python: printf, malloc and free."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from ..contract import OUTPUT_LIMIT
from .arena import address_of
from .layout import C, slot_base
from .printf import formatted

_MALLOC_BYTES = 8 << 20  # as on a GPU
_CALLBACK = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 6)


class Services:
    """`peek` takes a block, a thread, an address and a size."""

    def __init__(
        self, record: Any, regions: Any, peek: Callable[[int, int, int, int], bytes]
    ) -> None:
        self._record, self._regions, self._peek = record, regions, peek
        self._printed = bytearray()
        self._allocations: dict[int, bytearray] = {}
        self._allocated = 0
        self._free_slots: list[int] = []
        self._callback = _CALLBACK(self._serve)
        record.service = ctypes.cast(self._callback, ctypes.c_void_p).value

    def take_printed(self) -> bytes:
        printed, self._printed = self._printed, bytearray()
        self._record.is_muted = False
        return bytes(printed)

    def _serve(self, service: int, block: int, thread: int, first: int, second: int) -> int:
        if service == C.MALLOC:
            return self._malloc(first)
        if service == C.FREE:
            return self._free(first)
        text, count = formatted(functools.partial(self._peek, block, thread), first, second)
        self._printed += text
        self._record.is_muted = len(self._printed) > OUTPUT_LIMIT
        return count

    def _malloc(self, nbytes: int) -> int:
        is_full = not self._free_slots and C.FIRST_MALLOC_SLOT + len(self._allocations) == C.SLOTS
        if is_full or not 0 < nbytes <= _MALLOC_BYTES - self._allocated:
            return 0
        slot = (
            self._free_slots.pop()
            if self._free_slots
            else C.FIRST_MALLOC_SLOT + len(self._allocations)
        )
        memory = self._allocations[slot] = bytearray(nbytes)
        self._allocated += nbytes
        self._regions[slot] = (slot_base(slot), nbytes, address_of(memory), False)
        return slot_base(slot)

    def _free(self, address: int) -> bool:
        slot = address >> C.SLOT_SHIFT
        if slot not in self._allocations or address != slot_base(slot):
            return False
        self._regions[slot] = (0, 0, 0, False)
        self._allocated -= len(self._allocations.pop(slot))
        self._free_slots.append(slot)
        return True
