"""What runs in an engine: one PE's worker, and on each host's first engine what its PEs share."""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...backends.contract import Backend, WorkerSpec
from ...errors import LabError, PoolError
from ..channel import Packet, receive_any
from ..process import WorkerProcess

_LEASE_POLL_SECONDS = 0.2


class Lease(NamedTuple):
    """How an engine tells that the notebook has gone.

    It watches the process `pid` if it can see it, or else allows so many `seconds` of silence.
    """

    pid: int | None
    seconds: float


class RelayResult(NamedTuple):
    """What a worker sent during one relay.

    Each packet has its channel's number. An `exit_error` means that the worker has gone.
    """

    packets: list[tuple[int, Packet]]
    last_output: str
    exit_error: PoolError | None = None


class EngineAgent:
    """One engine's part in one group of workers. The notebook calls it through `EngineProxy`."""

    def __init__(self, name: str, lease: Lease) -> None:
        self.lock = threading.RLock()
        self.last_call_time = time.monotonic()
        self._name, self._lease = name, lease
        self._host_side = contextlib.ExitStack()
        self._backend: Backend | None = None
        self._worker: WorkerProcess | None = None
        self._has_left = threading.Event()
        threading.Thread(target=self._end_when_lease_expires, daemon=True).start()

    def begin(self, open_backend: Callable[[], Backend]) -> WorkerSpec:
        self._backend = backend = open_backend()
        self._host_side.callback(backend.close)
        self._host_side.callback(backend.end)
        return backend.begin()

    def spawn(self, pe: int, spec: WorkerSpec, owner: int) -> int:
        """Start the worker. The spec's descriptors are those of process `owner`, on this host."""
        with contextlib.ExitStack() as opened:
            own = []
            for descriptor in spec.descriptors:
                own.append(os.open(f"/proc/{owner}/fd/{descriptor}", os.O_RDWR))
                opened.callback(os.close, own[-1])
            self._worker = WorkerProcess(pe, spec._replace(descriptors=tuple(own)))
        return self._worker.pid

    def watch(self, pids: Sequence[int]) -> None:
        assert self._backend
        self._backend.watch(pids)

    def relay(self, packets: Sequence[tuple[int, Packet]], seconds: float) -> RelayResult:
        """Pass these on, and wait a little for any answer. The engine does one thing at a time."""
        assert self._worker
        channels = [self._worker.channel, self._worker.side_channel]
        try:
            for number, packet in packets:
                channels[number].send_packet(packet)
            answers = receive_any(channels, seconds)
        except (EOFError, ConnectionError):
            return RelayResult([], "", self._worker.exit_error())
        return RelayResult(answers, self._worker.last_output())

    def disconnect(self, seconds: float) -> None:
        if self._worker:
            self._worker.disconnect()
            self._worker.wait(seconds)

    def end(self) -> None:
        """Make it safe to kill this host's workers."""
        self._host_side.close()

    def close(self) -> None:
        _agents.pop(self._name, None)
        self._has_left.set()
        worker, self._worker = self._worker, None
        try:
            self.end()
        finally:
            if worker:
                worker.kill()
                worker.reap()

    def _end_when_lease_expires(self) -> None:
        while not self._has_left.wait(_LEASE_POLL_SECONDS):
            with self.lock:
                if not self._has_lease_expired():
                    continue
                self.end()
            if self._worker and not self._worker.spec.die_with_parent:
                self._worker.wait(self._lease.seconds)  # its host's first engine ends it safely
            with self.lock:
                self.close()

    def _has_lease_expired(self) -> bool:
        if self._lease.pid is None:
            return time.monotonic() - self.last_call_time > self._lease.seconds
        try:
            with open(f"/proc/{self._lease.pid}/stat") as status:
                return status.read().rpartition(")")[2].split()[0] == "Z"
        except OSError:
            return True


# An engine is a process that serves one call after another, so only the module can keep these.
_agents: dict[str, EngineAgent] = {}


def open_agent(name: str, lease: Lease) -> None:
    _agents[name] = EngineAgent(name, lease)


def call_agent(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    if (agent := _agents.get(name)) is None:
        raise PoolError("its engine heard nothing from the notebook for too long, and ended it")
    with agent.lock:
        try:
            return method(agent, *arguments)
        finally:
            agent.last_call_time = time.monotonic()


def serve(request: bytes) -> bytes:
    """The one function that ipyparallel calls. Our errors come back as values, and so whole."""
    function, arguments = pickle.loads(request)
    try:
        return pickle.dumps(function(*arguments), protocol=5)
    except LabError as error:
        return pickle.dumps(error)
