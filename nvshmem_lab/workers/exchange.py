"""One message to each worker, and the wait for their replies."""

from __future__ import annotations

import math
import select
import time
from collections.abc import Callable, Mapping

from ..errors import LabError, PoolError
from .channel import Channel, pack, spin
from .commands import Reply, Report
from .process import Worker

_POLL_MS = 20


class Exchange:
    """A worker's death closes its socket, so one wait covers both replies and deaths."""

    def __init__(self, messages: Mapping[Worker, object], on_side_channel: bool = False) -> None:
        self.replies: dict[int, Reply] = {}
        self.has_failed = False
        self._pending: dict[int, tuple[Worker, Channel]] = {}
        packed: object = self
        sent, spin_seconds = [], 0.0
        for worker, message in messages.items():
            if message is not packed:
                packed, packet = message, pack(message)
            channel = worker.side_channel if on_side_channel else worker.channel
            try:
                channel.send_packet(packet)
            except ConnectionError:
                self._note_death(worker)
            else:
                sent.append((worker, channel))
        # The rest waits until now, when the workers are busy anyway.
        self._poll = select.poll()
        for worker, channel in sent:
            self._pending[descriptor := channel.fileno()] = worker, channel
            self._poll.register(descriptor, select.POLLIN)
            spin_seconds = worker.spec.spin_seconds
        self._spins_until = time.monotonic() + spin_seconds

    @property
    def pending(self) -> list[int]:
        return [worker.pe for worker, _ in self._pending.values()]

    @property
    def error(self) -> LabError | None:
        """The first to arrive, since it is the likeliest cause of any others."""
        errors = (reply.error for reply in self.replies.values() if reply.error)
        return next(errors, None) if self.has_failed else None

    @property
    def needs_restart(self) -> bool:
        """Whether the workers are no longer fit for another command."""
        if self._pending or not self.has_failed:
            return bool(self._pending)
        return any(reply.needs_restart for reply in self.replies.values())

    def wait(self, seconds: float | None, give_up: Callable[[], bool] = lambda: False) -> bool:
        """True once every worker has replied or died."""
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        while self._pending and not give_up():
            events = spin(self._poll, self._spins_until) or self._poll.poll(
                max(0, min(1000 * (deadline - time.monotonic()), _POLL_MS))
            )
            for descriptor, _ in events:
                self._collect(descriptor)
            if not events and time.monotonic() >= deadline:
                break
        return not self._pending

    def _collect(self, descriptor: int) -> None:
        worker, channel = self._pending.pop(descriptor)
        self._poll.unregister(descriptor)
        try:
            reply = Reply(*channel.receive())  # it travels as a plain tuple, which is quicker
        except (EOFError, ConnectionError):
            self._note_death(worker)
            return
        if isinstance(reply.error, PoolError):
            reply = reply._replace(error=worker.with_output(reply.error))
        self.replies[worker.pe] = reply
        self.has_failed |= reply.needs_restart or reply.error is not None or _tells_of_fault(reply)

    def _note_death(self, worker: Worker) -> None:
        self.replies[worker.pe] = Reply([], worker.exit_error(), needs_restart=True)
        self.has_failed = True


def _tells_of_fault(reply: Reply) -> bool:
    """Other PEs may be waiting for the one that faulted, and have to be cancelled."""
    last = reply.values[-1] if reply.values else None  # a worker stops at a launch that failed
    return type(last) is Report and last.status.state == "faulted"
