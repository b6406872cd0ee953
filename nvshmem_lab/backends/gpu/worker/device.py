"""One PE on a GPU. It lives in a worker."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import socket
from collections.abc import Sequence
from typing import Any

import nvshmem.bindings as shmem

from ....compiler.nvshmem.device_api import TEAMS
from ...barrier import HostBarrier
from ...contract import Device, DeviceInfo, Limits, Pointer, Status, Submission, TensorMap
from .. import shm_cleanup
from ..code import GpuCode
from ..topology.placement import PIPE_VARIABLE, GpuAssignment
from .driver import checked, cuda, device_attribute, new_stream
from .host_api import HostApi
from .memory import GpuMemory
from .module import GpuModule
from .runner import LaunchRunner
from .teams import GpuTeams
from .variables import ModuleVariables
from .window import PinnedWindow

# NVSHMEM takes memory in steps of this size, and aborts if a step does not fit.
_HEAP_GRANULE = 512 << 20


class GpuDevice(Device):
    """One PE on a GPU."""

    def __init__(self, pe: int, assignments: Sequence[GpuAssignment], barrier: int) -> None:
        self._pe, self._pes, self._assignment = pe, len(assignments), assignments[pe]
        self._barrier = HostBarrier(barrier, self._assignment.rank)
        self._is_on_one_host = len({assignment.host for assignment in assignments}) == 1
        checked(cuda.cuInit(0))
        self._device = checked(cuda.cuDeviceGet(self._assignment.ordinal))
        self._context = checked(cuda.cuDevicePrimaryCtxRetain(self._device))
        checked(cuda.cuCtxSetCurrent(self._context))
        self._stream, self._side_stream = new_stream(), new_stream()
        self._memory = GpuMemory()
        self._window = PinnedWindow(memoryview(b""))
        self._modules: dict[int, GpuModule] = {}
        self._variables: dict[int, ModuleVariables] = {}
        self._teams = GpuTeams()
        self._host_api = HostApi(self._assignment.ordinal)
        self._runner = LaunchRunner(
            self._pes, self._barrier, self._stream, self._memory, self._teams, self._modules
        )

    def unique_id(self) -> bytes:
        unique_id = shmem.uniqueid()
        shmem.get_uniqueid(unique_id.ptr)
        return ctypes.string_at(unique_id.ptr, shmem.uniqueid_dtype.itemsize)

    def join(self, unique_id: bytes) -> DeviceInfo:
        identity, attributes = shmem.uniqueid(), shmem.InitAttr()
        ctypes.memmove(identity.ptr, unique_id, len(unique_id))
        shmem.set_attr_uniqueid_args(self._pe, self._pes, identity.ptr, attributes.ptr)
        takes_turns = os.environ.get(PIPE_VARIABLE) == os.devnull
        with (
            shm_cleanup.exclusive_lock()
            if takes_turns and not self._assignment.rank
            else contextlib.nullcontext()
        ):
            shmem.hostlib_init_attr(shmem.Flags.INIT_WITH_UNIQUEID, attributes.ptr)
            self._barrier.wait(1)
            shm_cleanup.unlink_mapped()
            self._barrier.wait(2)
        reached = shmem.team_n_pes(TEAMS["NVSHMEM_TEAM_SHARED"])
        self._runner.reaches_all_peers = self._is_on_one_host and reached == self._pes
        name = checked(cuda.cuDeviceGetName(256, self._device)).partition(b"\0")[0].decode()
        caveat = ""
        if self._assignment.sharers > 1:
            caveat = "PEs share a GPU, so these times say nothing of NVLink."
        return DeviceInfo(socket.gethostname(), f"GPU {int(self._device)}: {name}", caveat)

    def room(self) -> int:
        free, _ = checked(cuda.cuMemGetInfo())
        return int(free) // self._assignment.sharers // _HEAP_GRANULE * _HEAP_GRANULE

    def grow(self, offset: int, nbytes: int) -> None:
        self._memory.grow(offset, nbytes)

    def shrink(self, offset: int, nbytes: int) -> None:
        checked(cuda.cuStreamSynchronize(self._stream))
        self._memory.shrink(offset)

    def use_window(self, window: memoryview) -> None:
        self._window = PinnedWindow(window)

    def write(self, offset: int, data: memoryview) -> None:
        self._window.prepare_for(len(data))
        self._memory.write(offset, data, self._stream)
        if self._window.is_pinned:  # so the copy may not have begun, and the window is needed again
            checked(cuda.cuStreamSynchronize(self._stream))

    def fill(self, offset: int, nbytes: int, pattern: bytes) -> None:
        self._memory.fill(offset, nbytes, pattern, self._stream)

    def read(self, offset: int, nbytes: int) -> memoryview:
        return self._memory.read(offset, self._window.buffer_for(nbytes), self._stream)

    def gather(self, offset: int, nbytes: int, count: int, stride: int) -> bytes | memoryview:
        if stride > device_attribute("MAX_PITCH"):
            return super().gather(offset, nbytes, count, stride)
        return self._memory.gather(offset, nbytes, count, stride, self._stream)

    def load(self, module: int, code: GpuCode, first: int | None) -> None:
        loaded = GpuModule(code)
        variables = ModuleVariables(self._stream) if first is None else self._variables[first]
        variables.add(loaded)
        self._modules[module], self._variables[module] = loaded, variables

    def unload(self, module: int) -> None:
        if module in self._modules:  # or its load failed
            self._variables.pop(module).remove(self._modules.pop(module))

    def read_variable(self, module: int, name: str) -> bytes:
        return self._variables[module].read(name)

    def write_variable(self, module: int, name: str, data: bytes) -> None:
        self._variables[module].write(name, data)

    def limits(self, module: int, symbol: str, threads: int, shared: int) -> Limits:
        return self._modules[module].limits(symbol, threads, shared)

    def make_team(self, slot: int, members: range) -> int:
        self.settle()
        return self._teams.make(slot, members)

    def drop_team(self, slot: int) -> None:
        self._teams.drop(slot)

    def encoded(self, tensor: TensorMap) -> bytes:
        return self._memory.encoded(tensor)

    def address_of(self, pointer: Pointer) -> int:
        return self._memory.address_of(pointer)

    def forget(self, slots: Sequence[int]) -> None:
        """A GPU knows memory only by its address."""

    def expose(self, offset: int, shape: tuple[int, ...], dtype: Any) -> Any:
        from .device_array import DeviceArray

        def read() -> memoryview:
            self.settle()
            return self._memory.read(offset, bytearray(nbytes), self._stream)

        address, nbytes = self._memory.address(offset), math.prod(shape) * dtype.itemsize
        self._host_api.register(address, nbytes)
        return DeviceArray(address, shape, dtype, self._assignment.ordinal, read)

    def settle(self) -> None:
        checked(cuda.cuCtxSetCurrent(self._context))  # Python on the PE may have changed it
        checked(cuda.cuCtxSynchronize())

    def run(self, submission: Submission) -> Status:
        return self._runner.run(submission)

    def status(self) -> Status:
        checked(cuda.cuCtxSetCurrent(self._context))
        return self._runner.status()

    def cancel(self) -> bool:
        checked(cuda.cuCtxSetCurrent(self._context))
        return self._runner.cancel()

    def rescue(self, offset: int, nbytes: int) -> memoryview:
        checked(cuda.cuCtxSetCurrent(self._context))
        return self._memory.read(offset, bytearray(nbytes), self._side_stream)
