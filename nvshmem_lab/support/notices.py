"""How the package speaks to its user outside of results and errors."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from contextvars import ContextVar

_logger = logging.getLogger("nvshmem_lab")


def say(text: str) -> None:
    """Show something that is worth keeping. Unless logging is configured, it goes to stderr."""
    _logger.warning("%s", text)


@functools.cache
def say_once(text: str) -> None:
    say(text)


progress_sink: ContextVar[Callable[[str], None]] = ContextVar("progress_sink", default=say)


def report_progress(text: str) -> None:
    """Show what a slow step is doing. A front end may clear it afterwards."""
    progress_sink.get()(text)
