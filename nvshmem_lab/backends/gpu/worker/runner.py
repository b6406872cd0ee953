"""Runs one PE's submissions, one after another, each from its first barrier to its last."""

from __future__ import annotations

import functools
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import nvshmem.bindings as shmem

from ...barrier import HostBarrier
from ...contract import Status, Submission
from ...streams import Schedule
from .active_submission import ActiveSubmission
from .driver import CudaError, checked, cuda
from .gate import GATE_SECONDS, Gate
from .memory import GpuMemory
from .module import GpuModule
from .monitor import StreamMonitor
from .streams import Enqueuer, GpuStreams
from .teams import GpuTeams

_EAGER_SECONDS = 0.01
_NAP_SECONDS = 0.0002
# For the other threads to leave, once one has found a fault.
_FAULT_GRACE_SECONDS = 0.5
_NOT_READY = cuda.CUresult.CUDA_ERROR_NOT_READY


class LaunchRunner:
    """Runs a PE's submissions. Another thread may call `status` and `cancel`."""

    def __init__(
        self,
        pes: int,
        barrier: HostBarrier,
        stream: Any,
        memory: GpuMemory,
        teams: GpuTeams,
        modules: Mapping[int, GpuModule],
    ) -> None:
        self.reaches_all_peers = False
        self._pes, self._barrier, self._main = pes, barrier, stream
        self._memory, self._teams, self._modules = memory, teams, modules
        self._streams = GpuStreams(pes, stream)
        self._active: ActiveSubmission | None = None
        self._schedule = Schedule(())
        self._monitors: list[StreamMonitor] = []
        self._serial = 0
        self._needs_clearing = self._has_made_barrier = False
        self._lock = threading.Lock()  # so that a late cancel cannot hit the next submission

    def run(self, submission: Submission) -> Status:
        self._serial += 1
        if submission.operations is not self._schedule.operations:  # a repeat is unpickled once
            self._schedule = Schedule(submission.operations)
            self._monitors = [self._streams[number].monitor for number in self._schedule.queues]
        active = ActiveSubmission(
            submission.operations, self._monitors, self._modules, self._memory, self._pes
        )
        with self._lock:
            self._prepare(submission)
            self._active, self._barrier.is_cancelled = active, False
        try:
            status = self._run(submission, active)
        except CudaError as error:
            status = active.crashed(error)
        finally:
            with self._lock:
                self._active = None
        self._needs_clearing = status.state != "finished"
        return status

    def status(self) -> Status:
        with self._lock:
            return self._active.status() if self._active else Status("finished")

    def cancel(self) -> bool:
        with self._lock:
            self._barrier.is_cancelled = True
            return self._active.cancel() if self._active else True

    @functools.cached_property
    def _gate(self) -> Gate:
        return Gate()

    def _prepare(self, submission: Submission) -> None:
        """Loading a kernel can wait for those that are running, so all of it happens first."""
        if self._needs_clearing:
            for stream in self._streams.values():
                stream.monitor.clear()
            for module in self._modules.values():
                module.armed_with = b""
        queues = self._schedule.queues
        for number, queue in queues.items():
            self._streams[number].monitor.step.value = queue[0]
        for launch in self._schedule.distinct_launches:
            module = self._modules[launch.module]
            module.function(launch.symbol)
            self._streams[launch.stream].monitor.arm(module, self._memory.bounds, self._teams.limit)
            if launch.trace_log is not None:
                module.record_to(self._memory.address(launch.trace_log), self._main)
            if len(queues) > 1:
                module.reserve_stack(launch.symbol)
        if submission.spans is not None:
            _ = self._streams.clock

    def _run(self, submission: Submission, active: ActiveSubmission) -> Status:
        schedule = self._schedule
        ready, queued, done = range(3 * self._serial, 3 * self._serial + 3)
        if not self._meet(ready):  # a kernel with no NVSHMEM can still have a peer's address
            return Status("running", needs_restart=self._is_fragile(active))
        if schedule.has_barrier and not self._has_made_barrier:
            self._has_made_barrier = True  # NVSHMEM loads its kernel on first use
            shmem.barrier_all_on_stream(int(self._main))
            checked(cuda.cuStreamSynchronize(self._main))
        enqueuer = Enqueuer(submission, schedule, self._streams, self._modules, self._memory)
        active.has_started = True
        enqueuer.skips_work = active.is_cancelled
        if submission.is_timed:
            with self._gate.shut(self._main):
                is_queued = enqueuer.begin()
                self._barrier.wait(queued, GATE_SECONDS)
        else:
            is_queued = enqueuer.begin()
        is_queued = is_queued or self._poll(functools.partial(_advance, enqueuer, active), active)
        if not (is_queued and self._poll(self._is_idle, active)):
            return active.status()._replace(needs_restart=True)
        checked(cuda.cuStreamSynchronize(self._main))  # a query does not deliver printf's output
        if active.is_abandoned or enqueuer.has_skipped:
            self._barrier.wait(done, seconds=0)  # lets finished PEs return
            return active.status()._replace(needs_restart=self._is_fragile(active))
        elapsed_ms = checked(cuda.cuEventElapsedTime(self._streams.started, self._streams.ended))
        active.ending = Status("finished", elapsed_ms)
        self._meet(done, is_idle=True)
        return active.ending

    def _is_fragile(self, active: ActiveSubmission) -> bool:
        # Over a network, the barriers round a submission are NVSHMEM's own, and count as well.
        return active.exchanges or not self.reaches_all_peers

    def _is_idle(self) -> bool:
        reply = cuda.cuStreamQuery(self._main)
        if reply[0] == _NOT_READY:
            return False
        checked(reply)
        return True

    def _poll(self, is_done: Callable[[], bool], active: ActiveSubmission) -> bool:
        """False if a kernel found a fault, and some threads are stuck.

        A synchronise could not be given up.
        """
        start, deadline = time.monotonic(), math.inf
        while not is_done():
            now = time.monotonic()
            if now - start < _EAGER_SECONDS:
                os.sched_yield()
                continue
            self._is_idle()  # raises if a kernel has crashed, when no stream will get any further
            if deadline == math.inf and active.has_faulted:
                deadline = now + _FAULT_GRACE_SECONDS
                with self._lock:
                    active.cancel()
            if now > deadline:
                return False
            time.sleep(_NAP_SECONDS)
        return True

    def _meet(self, stage: int, is_idle: bool = False) -> bool:
        """Wait until every PE's work so far is done, and all that it sent has arrived."""
        # NVSHMEM's barrier is a kernel. On a shared GPU it would hold a multiprocessor that another
        # PE's cooperative launch needs, or spin through a whole time slice.
        if not self.reaches_all_peers:
            shmem.barrier_all_on_stream(int(self._main))
        if not (is_idle and self.reaches_all_peers):
            checked(cuda.cuStreamSynchronize(self._main))
        return self._barrier.wait(stage)


def _advance(enqueuer: Enqueuer, active: ActiveSubmission) -> bool:
    enqueuer.skips_work = active.is_cancelled or active.is_abandoned
    return enqueuer.advance()
