"""The notebook's handle on one local worker."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Protocol

from ..backends.contract import WorkerSpec
from ..errors import PoolError
from ..support.processes import (
    describe_exit,
    failure_under_way,
    python_command,
    python_environment,
    signal_name,
)
from .channel import Channel
from .output import last_output, open_output

_WORKER_MODULE = f"{__package__}.worker"


class Worker(Protocol):
    """A `WorkerProcess`, or one that stands for a process on another host."""

    pe: int
    spec: WorkerSpec
    channel: Channel
    side_channel: Channel

    @property
    def pid(self) -> int: ...

    def disconnect(self) -> None: ...

    def wait(self, seconds: float) -> object: ...

    def kill(self) -> None: ...

    def reap(self) -> None: ...

    def exit_error(self) -> PoolError: ...

    def with_output(self, error: PoolError) -> PoolError: ...


# Starts the worker of one PE.
Spawn = Callable[[int, WorkerSpec], Worker]


def _open_channel(
    ours: contextlib.ExitStack, theirs: contextlib.ExitStack
) -> tuple[Channel, tuple[int, int]]:
    channel, pair = Channel.open()
    ours.callback(channel.close)
    for descriptor in pair:
        theirs.callback(os.close, descriptor)
    return channel, pair


class WorkerProcess:
    """A worker that is a child of this process."""

    def __init__(self, pe: int, spec: WorkerSpec) -> None:
        self.pe, self.spec = pe, spec
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            self.channel, main_pair = _open_channel(ours, theirs)
            self.side_channel, side_pair = _open_channel(ours, theirs)
            self._stdout = open_output()
            ours.callback(os.close, self._stdout)
            self._stderr = open_output()
            ours.callback(os.close, self._stderr)
            self._start((*main_pair, *side_pair, *spec.descriptors))
            self._resources = ours.pop_all()

    @property
    def pid(self) -> int:
        return self._process.pid

    def disconnect(self) -> None:
        """An idle worker exits when it sees this."""
        self.channel.close()
        self.side_channel.close()

    def wait(self, seconds: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

    def kill(self) -> None:
        """With whatever it has started, as a whole program may have."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def reap(self) -> None:
        self._process.wait()
        self._resources.close()

    def exit_error(self) -> PoolError:
        """The error for a worker whose socket has closed."""
        if (code := self.wait(1.0)) is None:
            code = failure_under_way(self._process.pid)
        ending = "stopped answering" if code is None else describe_exit(code)
        error = self.with_output(PoolError(f"its worker (pid {self.pid}) {ending}"))
        if code is not None and code < 0:
            error.signal = signal_name(-code)
        else:
            error.exit_code = code
        return error

    def with_output(self, error: PoolError) -> PoolError:
        return blamed(error, self.pe, self.last_output())

    def last_output(self) -> str:
        return (last_output(self._stdout) + last_output(self._stderr)).strip()

    def _start(self, descriptors: Sequence[int]) -> None:
        parent = os.getpid() if self.spec.die_with_parent else 0
        spin_us = round(1e6 * self.spec.spin_seconds)
        command = python_command(_WORKER_MODULE, self.pe, parent, spin_us, *descriptors)
        self._execute(command, descriptors)

    def _execute(self, command: Sequence[str], descriptors: Sequence[int] = ()) -> None:
        self._process = subprocess.Popen(
            command,
            env=python_environment(self.spec.environment),
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            pass_fds=descriptors,
            start_new_session=True,  # Jupyter interrupts the whole process group
        )


def blamed(error: PoolError, pe: int, output: str) -> PoolError:
    """The error, with a PE's number and last output."""
    message = f"PE {pe}: {error}" + (f"\nIts last output:\n{output}" if output else "")
    return PoolError(message, pe, output=f"{output}\n{error.output}".strip())
