"""The submission that a PE is running: how it stands, and whether it can be cancelled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from ...contract import Launch, Operation, PeFinding, Status, StreamBarrier, StreamWait
from .driver import CudaError
from .memory import GpuMemory
from .module import GpuModule
from .monitor import StreamMonitor
from .records import Waiters
from .reports import GpuReporter, crash_finding


class ActiveSubmission:
    """A PE's operations, with the `monitors` of the streams that they are on."""

    def __init__(
        self,
        operations: Sequence[Operation],
        monitors: Sequence[StreamMonitor],
        modules: Mapping[int, GpuModule],
        memory: GpuMemory,
        pes: int,
    ) -> None:
        self.has_started = self.is_cancelled = False
        self.ending: Status | None = None
        self._operations, self._monitors = operations, monitors
        self._modules, self._memory, self._pes = modules, memory, pes
        self._when_cancelled: Status | None = None

    @property
    def is_abandoned(self) -> bool:
        """Whether any thread has left its kernel early."""
        return any([monitor.is_abandoned for monitor in self._monitors])

    @property
    def has_faulted(self) -> bool:
        return any(monitor.alarm.problem for monitor in self._monitors)

    @property
    def exchanges(self) -> bool:
        """Whether leaving early can put NVSHMEM's counters out of step.

        A barrier cannot: nobody leaves from inside one, so if every PE's kernels end, they all made
        the same barriers. But a broadcast's root, for one, need not wait for the others.
        """
        return any(
            launch.symbol in self._modules[launch.module].sites.exchanging
            # The full build's calls cannot be seen, and a later launch of it may be skipped.
            or (launch is not self._operations[0] and self._is_opaque(launch))
            for launch in self._launches()
        )

    def status(self) -> Status:
        if self.ending:
            return self.ending
        for monitor in self._monitors:
            if (alarm := monitor.alarm).problem:
                finding = self._reporter(alarm.faulted_step).fault(alarm)
                return Status("faulted", findings=(finding,))
        # Once a waiting kernel has left, later ones overwrite its notes.
        if self._when_cancelled and (self._when_cancelled.findings or len(self._operations) > 1):
            return self._when_cancelled
        findings = tuple(
            self._reporter(index).waiting(waiters) for index, waiters in self._waiters()
        )
        findings += tuple(
            PeFinding(None, "waits in a barrier or collective", step=index)
            for _, index in self._under_way()
            if type(self._operations[index]) is StreamBarrier
        )
        steps = tuple(index for _, index in self._under_way())
        return Status("waiting" if findings else "running", findings=findings, steps=steps)

    def crashed(self, error: CudaError) -> Status:
        if self.has_faulted:  # which is then the likely cause
            return self.status()._replace(needs_restart=True)
        steps = [index for _, index in self._under_way()]
        finding = crash_finding(error, step=steps[0] if len(steps) == 1 else None)
        if len(steps) > 1:
            numbers = ", ".join(str(index + 1) for index in steps)
            finding = finding._replace(text=f"{finding.text} Steps {numbers} were running.")
        return Status("faulted", findings=(finding,), needs_restart=True)

    def cancel(self) -> bool:
        """False if there is no hope that the kernels will end."""
        if self.ending:
            return True
        if self.has_started and not self._can_leave():
            return False
        self._when_cancelled = self._when_cancelled or self.status()
        self.is_cancelled = True
        for module in {self._modules[launch.module] for launch in self._launches()}:
            self._monitors[0].cancel(module)
        return True

    def _can_leave(self) -> bool:
        if len(self._operations) > 1:  # whatever holds a stream now may be over in a moment
            return True
        if any(
            each.symbol not in self._modules[each.module].sites.waiting for each in self._launches()
        ):
            return False
        return not any(self._reporter(n).is_in_collective(each) for n, each in self._waiters())

    def _is_opaque(self, launch: Launch) -> bool:
        module = self._modules[launch.module]
        return module.uses_nvshmem and not module.sites.calls

    def _launches(self) -> Iterator[Launch]:
        return (each for each in self._operations if type(each) is Launch)

    def _under_way(self) -> list[tuple[StreamMonitor, int]]:
        reached = [(monitor, monitor.step.value) for monitor in self._monitors]
        return [
            (monitor, index)
            for monitor, index in (reached if self.has_started else [])
            if index < len(self._operations) and type(self._operations[index]) is not StreamWait
        ]

    def _waiters(self) -> Iterator[tuple[int, Waiters]]:
        for monitor, index in self._under_way():
            launch = self._operations[index]
            if type(launch) is Launch and self._modules[launch.module].flags:
                found = monitor.waiters(math.prod(launch.grid + launch.block))
                if monitor.step.value == index:  # or the notes may be the next kernel's
                    yield from ((index, waiters) for waiters in found)

    def _reporter(self, index: int) -> GpuReporter:
        launch = self._operations[index]
        assert type(launch) is Launch
        sites = self._modules[launch.module].sites.calls
        return GpuReporter(launch, sites, self._pes, self._memory.address, index)
