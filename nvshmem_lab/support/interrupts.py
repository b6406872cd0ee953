"""Holding back Ctrl-C while a half-sent message would leave a worker confused."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it, at 25 µs a launch
import threading
from types import TracebackType
from typing import Any


class HeldInterrupt:
    """A context manager that delays Ctrl-C.

    Notes an interrupt in `arrived`, and raises it on exit unless an error is on its way out.
    """

    def __init__(self) -> None:
        self.arrived = False
        self._previous: Any = None

    def __enter__(self) -> HeldInterrupt:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and callable(_signal.getsignal(_signal.SIGINT)):
            self._previous = _signal.signal(_signal.SIGINT, self._note)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._previous:
            _signal.signal(_signal.SIGINT, self._previous)
        if self.arrived and kind is None:
            raise KeyboardInterrupt

    def _note(self, number: int, frame: object) -> None:
        self.arrived = True
