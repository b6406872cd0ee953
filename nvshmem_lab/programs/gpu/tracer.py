"""Times the steps of a traced program on a GPU, with a small kernel before and after each."""

from __future__ import annotations

import contextlib
import ctypes
import time

import nvshmem.bindings as shmem

from ...backends.gpu.worker.clock import StreamClock
from ...backends.gpu.worker.driver import CudaError, checked, cuda, new_stream
from ...compiler.nvshmem.device_api import TEAMS
from ...compiler.nvshmem.host_api import host_calls
from ...views.trace.lanes import HOST_LANE
from ..job import Job, PeTrace
from ..process import step_log
from ..process.binary import BinaryFile
from ..process.records import Frames, Request
from ..process.step_log import StepLog
from .watched import STREAM_CALLS

_DEFAULT_STREAMS = (0, 1)  # the null handle, and cudaStreamLegacy
_CALIBRATIONS = 5


class GpuTracer:
    """One PE's trace. A step's ticket is its span's address, or 0 if it is left out."""

    def __init__(self, job: Job) -> None:
        self._job, self._clock, self._side_stream = job, StreamClock(), new_stream()
        self.log = int(checked(cuda.cuMemAlloc(step_log.log_bytes(job))))
        head = step_log.empty_log(job)
        checked(cuda.cuMemcpyHtoD(self.log, head, len(head)))
        spans = _pinned_zeros(step_log.spans_bytes(job))
        offset = self._clock_offset()
        self.steps = StepLog(job, spans, lambda: time.monotonic_ns() + offset)
        self.has_missed_calls = False
        self._lanes = dict.fromkeys(_DEFAULT_STREAMS, 0)
        self._open: dict[int, int | None] = {}  # each ticket's stream, or None for the host

    def begin_launch(self, symbol: str, shape: tuple[int, ...], stream: int, frames: Frames) -> int:
        if _is_captured(stream):
            return 0
        label = step_log.launch_label(symbol, shape[:3], shape[3:])
        return self._begin(
            self.steps.add("launch", label, self._lane(stream), frames, symbol), stream
        )

    def begin_call(self, request: Request) -> int:
        name, arguments, frames = request
        if copy := STREAM_CALLS.get(name):
            handle = arguments[copy.arguments - 1] if copy.takes_stream else 0
            if _is_captured(handle):
                return 0
            return self._begin(self.steps.add(copy.kind, name, self._lane(handle), frames), handle)
        call = host_calls()[name]
        named = call.named(arguments)
        stream = named.get("stream")
        if stream is not None and _is_captured(stream):
            self.has_missed_calls = True
            return 0
        members = _members(named["team"]) if "team" in named else []
        lane = HOST_LANE if stream is None else self._lane(stream)
        return self._begin(self.steps.add_call(call, named, members, lane, frames), stream)

    def end(self, ticket: int) -> None:
        if ticket:
            self._note_time(ticket + 8, self._open.pop(ticket))

    def read(self, binary: BinaryFile) -> PeTrace | None:
        """None if the context has failed, and the device's log with it."""
        try:
            return self.steps.read(self._read_log, binary)
        except CudaError:
            return None

    def _read_log(self, nbytes: int) -> bytes:
        data = bytearray(nbytes)
        checked(cuda.cuMemcpyDtoHAsync(data, self.log, nbytes, self._side_stream))
        checked(cuda.cuStreamSynchronize(self._side_stream))
        return bytes(data)

    def _begin(self, span: int, stream: int | None) -> int:
        if span:
            self._open[span] = stream
            self._note_time(span, stream)
        return span

    def _note_time(self, address: int, stream: int | None) -> None:
        if stream is None:
            self.steps.note_time(address)
            return
        with contextlib.suppress(CudaError):  # the program's own call will get the same error
            self._clock.note_time(address, stream)

    def _lane(self, stream: int) -> int:
        return self._lanes.setdefault(stream, max(self._lanes.values()) + 1)

    def _clock_offset(self) -> int:
        """The GPU's clock less the host's. The quickest round trip gives the closest bound."""
        address, offsets = _pinned_zeros(8), []
        for _ in range(_CALIBRATIONS):
            self._clock.note_time(address, self._side_stream)
            checked(cuda.cuStreamSynchronize(self._side_stream))
            offsets.append(ctypes.c_uint64.from_address(address).value - time.monotonic_ns())
        return max(offsets)


def _pinned_zeros(nbytes: int) -> int:
    address = int(checked(cuda.cuMemHostAlloc(nbytes, cuda.CU_MEMHOSTALLOC_DEVICEMAP)))
    ctypes.memset(address, 0, nbytes)
    return address


def _is_captured(stream: int) -> bool:
    error, status = cuda.cuStreamIsCapturing(stream)
    return bool(error or status)


def _members(team: int) -> list[int]:
    world = TEAMS["NVSHMEM_TEAM_WORLD"]
    return [shmem.team_translate_pe(team, rank, world) for rank in range(shmem.team_n_pes(team))]
