"""Takes one PE's launches, one after another, each from its first barrier to its last."""

from __future__ import annotations

import functools
import threading
from typing import Any

import nvshmem.bindings as shmem

from ...barrier import HostBarrier
from ...contract import Launch, Status, resolved
from .active_launch import ActiveLaunch
from .driver import CudaError, checked, cuda, new_stream, packed
from .gate import GATE_SECONDS, Gate
from .memory import GpuMemory
from .module import GpuModule
from .monitor import LaunchMonitor
from .reports import GpuReporter
from .teams import GpuTeams


class LaunchRunner:
    """Another thread may call `status` and `cancel`."""

    def __init__(
        self, pes: int, barrier: HostBarrier, stream: Any, memory: GpuMemory, teams: GpuTeams
    ) -> None:
        self.reaches_all_peers = False
        self._pes, self._barrier, self._stream = pes, barrier, stream
        self._memory, self._teams = memory, teams
        self._started, self._ended = (checked(cuda.cuEventCreate(0)) for _ in range(2))
        self._monitor = LaunchMonitor(pes, new_stream())
        self._active: ActiveLaunch | None = None
        self._serial = 0
        self._lock = threading.Lock()  # so that a late cancel cannot hit the next launch

    def launch(self, launch: Launch, module: GpuModule) -> Status:
        self._serial += 1
        reporter = GpuReporter(launch, module.sites.calls, self._pes, self._memory.address)
        active = ActiveLaunch(launch, module, self._monitor, reporter)
        with self._lock:
            self._monitor.arm(module, self._memory.bounds, self._teams.limit)
            self._active, self._barrier.is_cancelled = active, False
        try:
            if launch.trace_log is not None:
                module.record_to(self._memory.address(launch.trace_log), self._stream)
            return self._run(active, module, launch)
        except CudaError as error:
            return active.crashed(error)
        finally:
            with self._lock:
                self._active = None

    def status(self) -> Status:
        with self._lock:
            return self._active.status() if self._active else Status("finished")

    def cancel(self) -> bool:
        with self._lock:
            self._barrier.is_cancelled = True
            return self._active.cancel() if self._active else True

    def forget(self, module: GpuModule) -> None:
        self._monitor.forget(module)

    @functools.cached_property
    def _gate(self) -> Gate:
        return Gate()

    def _run(self, active: ActiveLaunch, module: GpuModule, launch: Launch) -> Status:
        # Over a network, the barriers round a launch are NVSHMEM's own, and count as well.
        is_fragile = active.exchanges or not self.reaches_all_peers
        ready, queued, done = range(3 * self._serial, 3 * self._serial + 3)
        if not self._meet(ready):  # a kernel with no NVSHMEM can still have a peer's address
            return Status("running", needs_restart=is_fragile)
        active.has_started = True
        if launch.is_timed:
            with self._gate.shut(self._stream):
                self._enqueue(module.function(launch.symbol), launch)
                self._barrier.wait(queued, GATE_SECONDS)
        else:
            self._enqueue(module.function(launch.symbol), launch)
        if not active.wait(self._stream):
            return active.status()._replace(needs_restart=True)
        if self._monitor.is_abandoned:
            self._barrier.wait(done, seconds=0)  # lets finished PEs return
            return active.status()._replace(needs_restart=is_fragile)
        elapsed_ms = checked(cuda.cuEventElapsedTime(self._started, self._ended))
        active.ending = Status("finished", elapsed_ms)
        self._meet(done)
        return active.ending

    def _meet(self, stage: int) -> bool:
        """Wait until every PE's work so far is done, and all that it sent has arrived."""
        # NVSHMEM's barrier is a kernel. On a shared GPU it would hold a multiprocessor that another
        # PE's cooperative launch needs, or spin through a whole time slice.
        if not self.reaches_all_peers:
            shmem.barrier_all_on_stream(int(self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))
        return self._barrier.wait(stage)

    def _enqueue(self, function: Any, launch: Launch) -> None:
        arguments = packed(*[resolved(each, self._memory.address_of) for each in launch.arguments])
        shape = (*launch.grid, *launch.block, launch.shared, self._stream)
        checked(cuda.cuEventRecord(self._started, self._stream))
        if launch.cooperative:
            checked(cuda.cuLaunchCooperativeKernel(function, *shape, arguments.address))
        else:
            checked(cuda.cuLaunchKernel(function, *shape, arguments.address, 0))
        checked(cuda.cuEventRecord(self._ended, self._stream))
