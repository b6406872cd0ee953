"""Holding back Ctrl-C while a half-sent message would leave a worker confused."""

from __future__ import annotations

import signal
import threading
from types import TracebackType
from typing import Any


class HeldInterrupt:
    """Notes an interrupt in `arrived`, and raises it on exit unless an error is on its way out."""

    def __init__(self) -> None:
        self.arrived = False
        self._previous: Any = None

    def __enter__(self) -> HeldInterrupt:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and callable(signal.getsignal(signal.SIGINT)):
            self._previous = signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._previous:
            signal.signal(signal.SIGINT, self._previous)
        if self.arrived and kind is None:
            raise KeyboardInterrupt

    def _note(self, number: int, frame: object) -> None:
        self.arrived = True
