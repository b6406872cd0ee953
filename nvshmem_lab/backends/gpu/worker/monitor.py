"""The memory through which the quick build's wrappers report, and are cancelled."""

from __future__ import annotations

import ctypes
from typing import Any

from ....compiler.ptx.sites import FLAGS_BYTES
from .driver import checked, cuda, device_attribute
from .module import GpuModule
from .records import ALARM, CANCELLED_OFFSET, NOTE, SETUP, Alarm, Waiters, waiters_in


class LaunchMonitor:
    """One PE's. Its stream is not the kernel's, so it works while that one is stuck."""

    def __init__(self, pes: int, stream: Any) -> None:
        self._pes, self._stream = pes, stream
        # A kernel that can wait is launched with all its threads resident, so none lacks a note.
        self._note_count = device_attribute("MULTIPROCESSOR_COUNT") * device_attribute(
            "MAX_THREADS_PER_MULTIPROCESSOR"
        )
        self._notes = int(checked(cuda.cuMemAlloc(self._note_count * NOTE.itemsize)))
        self._alarm = int(checked(cuda.cuMemHostAlloc(ALARM.size, cuda.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._alarm_on_device = int(checked(cuda.cuMemHostGetDevicePointer(self._alarm, 0)))
        self._alarm_bytes = (ctypes.c_char * ALARM.size).from_address(self._alarm)
        self._first_word = ctypes.c_uint32.from_address(self._alarm)
        self._armed: dict[GpuModule, bytes] = {}
        self._clear()

    @property
    def alarm(self) -> Alarm:
        """It asks nothing of the driver, so it can be read from a failed context too."""
        return Alarm(*ALARM.unpack_from(self._alarm_bytes))

    @property
    def is_abandoned(self) -> bool:
        """That of the `alarm`, for less work."""
        return bool(self._first_word.value)

    def arm(self, module: GpuModule, heap: tuple[int, int], teams: int) -> None:
        """Before a launch. There is work to do only after a change, or a launch that went wrong."""
        if self.is_abandoned:
            self._armed.clear()
            self._clear()
        places = (self._notes, self._alarm_on_device)
        setup = SETUP.pack(*heap, *places, self._note_count, self._pes, teams)
        if module.setup and module.flags and self._armed.get(module) != setup:
            self._write(module.setup, setup)
            self._write(module.flags, bytes(FLAGS_BYTES))
            self._armed[module] = setup

    def forget(self, module: GpuModule) -> None:
        self._armed.pop(module, None)

    def cancel(self, module: GpuModule) -> None:
        self.forget(module)
        if module.flags:
            self._write(module.flags + CANCELLED_OFFSET, b"\1\0\0\0")

    def waiters(self, threads: int) -> list[Waiters]:
        notes = bytearray(min(threads, self._note_count) * NOTE.itemsize)
        checked(cuda.cuMemcpyDtoHAsync(notes, self._notes, len(notes), self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))
        return waiters_in(notes)

    def _clear(self) -> None:
        ctypes.memset(self._alarm, 0, ALARM.size)
        nbytes = self._note_count * NOTE.itemsize
        checked(cuda.cuMemsetD8Async(self._notes, 0, nbytes, self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))

    def _write(self, address: int, data: bytes) -> None:
        checked(cuda.cuMemcpyHtoDAsync(address, data, len(data), self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))
