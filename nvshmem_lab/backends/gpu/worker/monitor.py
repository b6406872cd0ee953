"""The memory through which a stream's kernels report, and are cancelled."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from ....compiler.ptx.sites import FLAGS_BYTES
from .driver import checked, cuda, device_attribute
from .module import GpuModule
from .records import ALARM, CANCELLED_OFFSET, NOTE, SETUP, STEP_OFFSET, Alarm, Waiters, waiters_in


class StreamMonitor:
    """A stream's notes and alarm, and the index of the operation that it has reached.

    It copies on a `side_stream`, so it works while the kernels are stuck.
    """

    def __init__(self, pes: int, side_stream: Any) -> None:
        self._pes, self._side_stream = pes, side_stream
        # A kernel that can wait is launched with all its threads resident, so none lacks a note.
        self._note_count = device_attribute("MULTIPROCESSOR_COUNT") * device_attribute(
            "MAX_THREADS_PER_MULTIPROCESSOR"
        )
        self._notes = int(checked(cuda.cuMemAlloc(self._note_count * NOTE.itemsize)))
        self._alarm = int(checked(cuda.cuMemHostAlloc(ALARM.size, cuda.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._alarm_on_device = int(checked(cuda.cuMemHostGetDevicePointer(self._alarm, 0)))
        self._alarm_bytes = (ctypes.c_char * ALARM.size).from_address(self._alarm)
        self._is_abandoned = ctypes.c_uint32.from_address(self._alarm)
        self.step = ctypes.c_uint32.from_address(self._alarm + STEP_OFFSET)
        self.clear()

    @property
    def alarm(self) -> Alarm:
        """It asks nothing of the driver, so it can be read from a failed context too."""
        return Alarm(*ALARM.unpack_from(self._alarm_bytes))

    @property
    def is_abandoned(self) -> bool:
        """Whether any thread has left its kernel early."""
        return bool(self._is_abandoned.value)

    def mark(self, index: int, stream: Any) -> None:
        """Have the stream set `step` when it gets this far."""
        checked(cuda.cuStreamWriteValue32(stream, self._alarm_on_device + STEP_OFFSET, index, 0))

    def arm(self, module: GpuModule, heap: tuple[int, int], teams: int) -> None:
        """Have a module report here. There is work to do only after a change, or a failure."""
        places = (self._notes, self._alarm_on_device)
        setup = SETUP.pack(*heap, *places, self._note_count, self._pes, teams)
        if module.setup and module.flags and module.armed_with != setup:
            self._write(module.setup, setup)
            self._write(module.flags, bytes(FLAGS_BYTES))
            module.armed_with = setup

    def cancel(self, module: GpuModule) -> None:
        module.armed_with = b""
        if module.flags:
            self._write(module.flags + CANCELLED_OFFSET, b"\1\0\0\0")

    def waiters(self, threads: int = sys.maxsize) -> list[Waiters]:
        notes = bytearray(min(threads, self._note_count) * NOTE.itemsize)
        checked(cuda.cuMemcpyDtoHAsync(notes, self._notes, len(notes), self._side_stream))
        checked(cuda.cuStreamSynchronize(self._side_stream))
        return waiters_in(notes)

    def clear(self) -> None:
        ctypes.memset(self._alarm, 0, ALARM.size)
        nbytes = self._note_count * NOTE.itemsize
        checked(cuda.cuMemsetD8Async(self._notes, 0, nbytes, self._side_stream))
        checked(cuda.cuStreamSynchronize(self._side_stream))

    def _write(self, address: int, data: bytes) -> None:
        checked(cuda.cuMemcpyHtoDAsync(address, data, len(data), self._side_stream))
        checked(cuda.cuStreamSynchronize(self._side_stream))
