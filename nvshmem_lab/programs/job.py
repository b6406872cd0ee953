"""What the notebook's process and the workers tell each other of a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from ..backends.contract import Status
from ..backends.cpu.code import CpuCode, ObjectCode
from ..backends.gpu.code import GpuCode
from ..support.places import Place

StepKind = Literal["launch", "fill", "copy", "barrier", "call", "range"]


class CpuProgram(NamedTuple):
    """An executable, its kernels, and a kernel for each of NVSHMEM's host calls that it makes."""

    executable: bytes
    code: CpuCode
    host_calls: ObjectCode
    parameter_sizes: Mapping[str, Sequence[int]]
    nvshmem_version: tuple[int, ...]


class GpuProgram(NamedTuple):
    """A shared library, and its device code. A full build starts NVSHMEM in that code by itself."""

    library: bytes
    code: GpuCode
    kernels: frozenset[str]
    is_full_build: bool


class MpiLaunch(NamedTuple):
    """How PE 0's worker starts MPI. `token` names the sockets that its ranks connect to."""

    launcher: str
    hosts: tuple[str, ...]
    token: str


class Job(NamedTuple):
    """One run of a program.

    `files` are the user's, as the compiler calls them, with the main one first. An `environment` of
    None stands for the worker's own. With a `seed` it is checked, and with `trace_sites` traced.
    """

    program: CpuProgram | GpuProgram
    pes: int
    command_line: tuple[str, ...]
    folder: str | None
    environment: Mapping[str, str] | None
    files: tuple[str, ...]
    uses_nvshmem: bool
    mpi: MpiLaunch | None = None
    seed: int | None = None
    check_bytes: int = 0
    trace_sites: int | None = None
    trace_capacity: int = 0
    has_multicast: bool = False


class Ending(NamedTuple):
    """How one PE's program ended. The `code` is negative for a signal.

    `awaited_call` is what it should have called first, such as nvshmem_finalize, since other PEs
    may be waiting for it. One that `ends_all` called nvshmem_global_exit or MPI_Abort.
    """

    code: int
    place: Place | None = None
    explanation: str = ""
    awaited_call: str = ""
    ends_all: bool = False


class PeProgress(NamedTuple):
    """What one PE has written since it was last asked, and how it ended if it has."""

    stdout: bytes
    stderr: bytes
    has_read_stdin: bool
    ending: Ending | None


class Progress(NamedTuple):
    """How a worker's PEs stand. It `is_over` if they have ended, and `has_failed` on a fault."""

    pes: Mapping[int, PeProgress]
    is_over: bool
    has_failed: bool


class TimedStep(NamedTuple):
    """Something that ran on a stream or the host, with its times in nanoseconds.

    A launch has its kernel's `symbol`, and a call of NVSHMEM its `peer` and `nbytes`.
    """

    kind: StepKind
    label: str
    stream: int
    place: Place | None
    start: int
    end: int
    symbol: str = ""
    peer: int = -1
    nbytes: int = 0


class PeTrace(NamedTuple):
    """One PE's record. `log` is the device's, and `tallies` are as there, for the host's calls."""

    log: bytes
    steps: Sequence[TimedStep]
    omitted_steps: int
    tallies: Mapping[tuple[str, Place | None], Sequence[int]]
    peer_traffic: bytes = b""


class Conclusion(NamedTuple):
    """All that is known of a worker's PEs once they have stopped. `notes` are (PE, sentence)."""

    progress: Progress
    statuses: Mapping[int, Status]
    notes: Sequence[tuple[int, str]] = ()
    traces: Mapping[int, PeTrace] = {}


class RunningProgram(Protocol):
    """A job in a worker. It runs on threads of its own."""

    def progress(self, seconds: float) -> Progress:
        """It waits this long at most for the program to end."""

    def stop(self) -> Conclusion: ...
