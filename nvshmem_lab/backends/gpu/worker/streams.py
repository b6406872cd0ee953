"""A PE's CUDA streams, and the queueing of operations on them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import nvshmem.bindings as shmem

from ...contract import (
    Launch,
    Memcpy,
    Memset,
    Operation,
    StreamBarrier,
    StreamWait,
    Submission,
    resolved,
)
from ...streams import Schedule
from .clock import StreamClock
from .driver import checked, cuda, new_stream, packed
from .memory import GpuMemory
from .module import GpuModule
from .monitor import StreamMonitor

# The driver blocks a caller whose queue is full, and then nothing could be cancelled.
_MOST_IN_FLIGHT = 128


class GpuStream(NamedTuple):
    """A CUDA stream with its monitor. The event `ended` is recorded after its last operation."""

    handle: Any
    monitor: StreamMonitor
    ended: Any


class GpuStreams(dict[int, GpuStream]):
    """A PE's streams by number, each made on first use. Stream 0 also takes the pool's copies.

    On stream 0, the events `started` and `ended` enclose a submission's work on all streams.
    """

    def __init__(self, pes: int, main: Any) -> None:
        super().__init__()
        self.started, self.ended = (checked(cuda.cuEventCreate(0)) for _ in range(2))
        self._pes, self._side_stream = pes, new_stream()
        self._spare_events: list[Any] = []
        self[0] = self._with_monitor(main)

    def __missing__(self, number: int) -> GpuStream:
        self[number] = self._with_monitor(new_stream())
        return self[number]

    @functools.cached_property
    def clock(self) -> StreamClock:
        return StreamClock()

    def fork(self, numbers: Iterable[int]) -> None:
        """Record `started`, and have these streams wait for it."""
        checked(cuda.cuEventRecord(self.started, self[0].handle))
        for number in filter(None, numbers):
            checked(cuda.cuStreamWaitEvent(self[number].handle, self.started, 0))

    def join(self, numbers: Iterable[int]) -> None:
        """Record `ended`, once these streams have done all that they were given."""
        main = self[0].handle
        for number in filter(None, numbers):
            stream, _, ended = self[number]
            checked(cuda.cuEventRecord(ended, stream))
            checked(cuda.cuStreamWaitEvent(main, ended, 0))
        checked(cuda.cuEventRecord(self.ended, main))

    def take_event(self) -> Any:
        if self._spare_events:
            return self._spare_events.pop()
        return checked(cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING))

    def give_back(self, event: Any) -> None:
        self._spare_events.append(event)

    def _with_monitor(self, handle: Any) -> GpuStream:
        return GpuStream(handle, StreamMonitor(self._pes, self._side_stream), self.take_event())


class Enqueuer:
    """Gives a submission's operations to the driver, in order but for streams that are full.

    Once it `skips_work`, it queues only barriers and waits, so that all PEs make the same barriers.
    """

    def __init__(
        self,
        submission: Submission,
        schedule: Schedule,
        streams: GpuStreams,
        modules: Mapping[int, GpuModule],
        memory: GpuMemory,
    ) -> None:
        self.skips_work = self.has_skipped = False
        self._operations = submission.operations
        self._streams, self._modules, self._memory = streams, modules, memory
        self._spans = None if submission.spans is None else memory.address(submission.spans)
        self._queues, self._awaited = schedule.queues, schedule.awaited
        # How many operations each stream has been given. One that has all its own is left out.
        self._given = dict.fromkeys(self._queues, 0)
        self._waits_left = schedule.waiters.copy()
        self._events: dict[int, Any] = {}

    def begin(self) -> bool:
        """The first `advance`."""
        self._streams.fork(self._queues)
        if self._operations:  # the first has nothing to wait for, so it need not be chosen
            self._enqueue(0)
        return self.advance()

    def advance(self) -> bool:
        """Queue as much as there is room for. True once everything is queued."""
        while self._given:
            heads = [self._queues[n][k] for n, k in self._given.items() if self._is_ready(n, k)]
            if not heads:
                return False
            self._enqueue(min(heads))
        self._streams.join(self._queues)
        return True

    def _is_ready(self, number: int, given: int) -> bool:
        queue = self._queues[number]
        awaited = self._awaited.get(queue[given])
        if awaited is not None and awaited not in self._events:
            return False
        reached = self._streams[number].monitor.step.value
        return given < _MOST_IN_FLIGHT or queue[given - _MOST_IN_FLIGHT] < reached

    def _enqueue(self, index: int) -> None:
        operation = self._operations[index]
        number = operation.stream
        stream, monitor, _ = self._streams[number]
        if self._given[number]:  # the first is marked before the submission begins
            monitor.mark(index, stream)
        if self._spans is not None:
            self._streams.clock.note_time(self._spans + 16 * index, stream)
        if index in self._awaited:
            self._wait_for(self._awaited[index], stream)
        else:
            self._start(operation, stream)
        if self._spans is not None:
            self._streams.clock.note_time(self._spans + 16 * index + 8, stream)
        if index in self._waits_left:
            self._events[index] = self._streams.take_event()
            checked(cuda.cuEventRecord(self._events[index], stream))
        self._given[number] += 1
        if index == self._queues[number][-1]:
            del self._given[number]
            if len(self._queues) > 1:  # so that a report does not name a stream that has ended
                monitor.mark(len(self._operations), stream)

    def _wait_for(self, index: int, stream: Any) -> None:
        checked(cuda.cuStreamWaitEvent(stream, self._events[index], 0))
        self._waits_left[index] -= 1
        if not self._waits_left[index]:
            self._streams.give_back(self._events.pop(index))

    def _start(self, operation: Operation, stream: Any) -> None:
        if type(operation) is StreamBarrier:
            shmem.barrier_all_on_stream(int(stream))
        elif self.skips_work and type(operation) is not StreamWait:
            self.has_skipped = True
        elif type(operation) is Launch:
            self._launch(operation, stream)
        elif type(operation) is Memset and operation.nbytes:
            offset = operation.destination.buffer.offset + operation.destination.start
            self._memory.fill(offset, operation.nbytes, operation.pattern, stream)
        elif type(operation) is Memcpy and operation.nbytes:
            to, source = map(self._memory.address_of, (operation.destination, operation.source))
            checked(cuda.cuMemcpyDtoDAsync(to, source, operation.nbytes, stream))

    def _launch(self, launch: Launch, stream: Any) -> None:
        function = self._modules[launch.module].function(launch.symbol)
        arguments = packed(*[resolved(each, self._memory) for each in launch.arguments])
        shape = (*launch.grid, *launch.block, launch.shared, stream)
        if launch.cooperative:
            checked(cuda.cuLaunchCooperativeKernel(function, *shape, arguments.address))
        else:
            checked(cuda.cuLaunchKernel(function, *shape, arguments.address, 0))
