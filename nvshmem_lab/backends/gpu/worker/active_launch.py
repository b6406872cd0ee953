"""One launch on one PE: how it stands, and whether it can be cancelled."""

from __future__ import annotations

import math
import os
import time
from typing import Any

from ....errors import FaultKind
from ...contract import Finding, Launch, Status
from .driver import CudaError, checked, cuda
from .module import GpuModule
from .monitor import LaunchMonitor
from .records import Waiters
from .reports import GpuReporter

_KINDS: dict[str, FaultKind] = {
    "CUDA_ERROR_ASSERT": "assert",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "misaligned",
}
_EAGER_SECONDS = 0.01
_NAP_SECONDS = 0.0002
# For the other threads to leave, once one has found a fault.
_FAULT_GRACE_SECONDS = 0.5


class ActiveLaunch:
    def __init__(
        self, launch: Launch, module: GpuModule, monitor: LaunchMonitor, reporter: GpuReporter
    ) -> None:
        self._launch, self._module, self._monitor, self._reporter = (
            launch,
            module,
            monitor,
            reporter,
        )
        self.has_started = False
        self.ending: Status | None = None

    @property
    def exchanges(self) -> bool:
        """Whether leaving early can put NVSHMEM's counters out of step.

        A barrier cannot: nobody leaves from inside one, so if every PE's kernel ends, they all made
        the same barriers. But a broadcast's root, for one, need not wait for the others.
        """
        return self._launch.symbol in self._module.sites.exchanging

    def wait(self, stream: Any) -> bool:
        """Wait for the kernel. False if it found a fault, and some of its threads are stuck."""
        if self._module.flags and not self._poll_until_done(stream):
            return False
        checked(cuda.cuStreamSynchronize(stream))
        return True

    def status(self) -> Status:
        if self.ending:
            return self.ending
        if (alarm := self._monitor.alarm).problem:
            return Status("faulted", findings=(self._reporter.fault(alarm),))
        findings = tuple(map(self._reporter.waiting, self._waiters()))
        return Status("waiting" if findings else "running", findings=findings)

    def crashed(self, error: CudaError) -> Status:
        if self._monitor.alarm.problem:  # which is then the likely cause
            return self.status()._replace(needs_restart=True)
        text = f"the GPU reported {error}. Launch with --check (or check=True) to find the line."
        finding = Finding(_KINDS.get(error.name, "device-error"), text)
        return Status("faulted", findings=(finding,), needs_restart=True)

    def cancel(self) -> bool:
        if self.ending:
            return True
        if self._launch.symbol not in self._module.sites.waiting:
            return not self.has_started
        if any(map(self._reporter.is_in_collective, self._waiters())):
            return False
        self._monitor.cancel(self._module)
        return True

    def _waiters(self) -> list[Waiters]:
        if not (self._module.flags and self.has_started):
            return []
        return self._monitor.waiters(math.prod(self._launch.grid + self._launch.block))

    def _poll_until_done(self, stream: Any) -> bool:
        """As a synchronise, which could not be given up."""
        start, deadline = time.monotonic(), math.inf
        while cuda.cuStreamQuery(stream)[0] == cuda.CUresult.CUDA_ERROR_NOT_READY:
            now = time.monotonic()
            if now - start < _EAGER_SECONDS:
                os.sched_yield()
                continue
            if self._monitor.alarm.problem:
                deadline = min(deadline, now + _FAULT_GRACE_SECONDS)
            if now > deadline:
                return False
            time.sleep(_NAP_SECONDS)
        return True
