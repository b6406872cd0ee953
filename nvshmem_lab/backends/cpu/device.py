"""One PE on the CPU. It lives in a worker."""

from __future__ import annotations

import ctypes
import os
import socket
import time

from ...errors import Unsupported
from ...support.memory import available_memory
from ..barrier import HostBarrier
from ..contract import Device, DeviceInfo, Launch, Limits, Status
from .arena import HEAP_BYTES, Arena
from .code import CpuCode
from .layout import C, size_of
from .loaded import CpuModule
from .processor import MAX_SHARED, Processor, resident_blocks
from .reports import Reporter

# After a fault the other PEs may run on for this long, so that all that have the same one say so.
_FAULT_GRACE_SECONDS = 0.5


class CpuDevice(Device):
    def __init__(
        self, pe: int, pes: int, arena: int, barrier: int, version: tuple[int, ...]
    ) -> None:
        self._pe = pe
        self._arena = Arena(arena, pes)
        self._barrier = HostBarrier(barrier, pe)
        self._processor = Processor(pe, self._arena, version)
        self._modules: dict[int, CpuModule] = {}
        self._heap_bytes = 0
        self._is_running = False

    def invitation(self) -> bytes:
        return b""

    def join(self, invitation: bytes) -> DeviceInfo:
        return DeviceInfo(socket.gethostname(), "the CPU")

    def room(self) -> int:
        usable = available_memory() * 3 // 4 + self._arena.resident_bytes
        # Half of the address range, since freed segments leave gaps in it.
        return max(0, min(usable // self._arena.pes, HEAP_BYTES // 2) - self._heap_bytes)

    def grow(self, offset: int, nbytes: int) -> None:
        self._heap_bytes += nbytes

    def shrink(self, offset: int, nbytes: int) -> None:
        self._heap_bytes -= nbytes
        self._arena.clear(self._pe, offset, nbytes)

    def write(self, offset: int, data: memoryview) -> None:
        self.read(offset, len(data))[:] = data

    def fill(self, offset: int, nbytes: int, pattern: bytes) -> None:
        if len(set(pattern)) == 1:
            ctypes.memset(self._arena.address(self._pe, offset), pattern[0], nbytes)
            return
        view, done = self.read(offset, nbytes), len(pattern)
        view[:done] = pattern
        while done < nbytes:
            view[done : 2 * done] = view[: min(done, nbytes - done)]
            done *= 2

    def read(self, offset: int, nbytes: int) -> memoryview:
        return self._arena.view(self._pe, offset, nbytes)

    def load(self, module: int, code: CpuCode) -> None:
        self._modules[module] = CpuModule(code, self._arena, self._pe)

    def unload(self, module: int) -> None:
        if module in self._modules:  # or its load failed
            self._modules.pop(module).unload()

    def limits(self, module: int, symbol: str, threads: int, shared: int) -> Limits:
        program = self._modules[module].code.program
        kernel = program.kernels[symbol]
        if kernel.problem:
            raise Unsupported(kernel.problem)
        resident = resident_blocks(program, kernel, threads, shared)
        return Limits(kernel.max_threads, MAX_SHARED - kernel.static_shared, resident)

    def launch(self, launch: Launch) -> Status:
        module, processor = self._modules[launch.module], self._processor
        self._is_running, self._barrier.is_called_off = True, False
        ctypes.memset(ctypes.addressof(self._arena.peers[self._pe]), 0, size_of("Peer"))
        processor.prepare(module, module.code, launch)
        if not self._barrier.wait(2 * launch.serial):
            return Status("running")

        start = time.perf_counter()
        outcome = module.code.runtime.native("run", 1)(0, 0, ctypes.addressof(processor.record))
        status = Status("finished", 1000 * (time.perf_counter() - start))
        self._is_running = False
        if self._arena.peers[self._pe].has_faulted and not self._barrier.wait(
            2 * launch.serial + 1, _FAULT_GRACE_SECONDS
        ):
            for peer in self._arena.peers:
                peer.must_stop = True
        self._barrier.wait(2 * launch.serial + 1)
        if outcome != C.FINISHED:
            status = Reporter(processor, launch, self._arena.peers).status(outcome)
        processor.tidy()
        if printed := processor.services.take_printed():
            os.write(1, printed)
        return status

    def status(self) -> Status:
        return Status("running" if self._is_running else "finished")

    def call_off(self) -> bool:
        self._barrier.is_called_off = self._arena.peers[self._pe].must_stop = True
        return True

    def rescue(self, offset: int, nbytes: int) -> memoryview:
        return self.read(offset, nbytes)
