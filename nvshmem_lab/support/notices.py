"""Messages to the user other than results and errors: warnings and status lines."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator

StatusLine = contextlib.AbstractContextManager[Callable[[str], None]]

_TERMINAL_SECONDS = 10

_thread = threading.local()
_logger = logging.getLogger("nvshmem_lab")


def warn(text: str) -> None:
    """Show something that is worth keeping. Unless logging is configured, it goes to stderr."""
    _logger.warning("%s", text)


@functools.cache
def warn_once(text: str) -> None:
    warn(text)


@contextlib.contextmanager
def _terminal_line() -> Iterator[Callable[[str], None]]:
    due = 0.0

    def show(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due and sys.stderr and sys.stderr.isatty():
            due = time.monotonic() + _TERMINAL_SECONDS
            print(text, file=sys.stderr, flush=True)

    yield show


# A front end appends its own. It is no ContextVar, since it must last from cell to cell.
status_line_makers: list[Callable[[], StatusLine]] = [_terminal_line]


def status_line() -> StatusLine:
    """Gives a function whose every text replaces the last. Nothing shows until it is called."""
    if getattr(_thread, "is_silent", False):
        return contextlib.nullcontext(lambda text: None)
    return status_line_makers[-1]()


def silence_this_thread() -> None:
    """Hide this thread's status lines, which would show under whichever cell is running."""
    _thread.is_silent = True


@contextlib.contextmanager
def progress(text: str) -> Iterator[None]:
    """Show what a slow step is doing, for as long as it takes."""
    with status_line() as show:
        show(text)
        yield
