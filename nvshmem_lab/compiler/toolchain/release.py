"""Tells whether code that was built elsewhere was built the way we would build it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from pathlib import Path

from .cache import cache_key


@functools.cache
def fingerprint() -> str:
    """A digest of this compiler's own files. A version number would miss an edited clone."""
    files = Path(__file__).parents[1].rglob("*")
    ours = sorted(path for path in files if path.suffix in (".py", ".cu", ".cuh"))
    return cache_key(*(path.read_bytes() for path in ours))[:16]


@functools.cache
def code_digest(*parts: Callable[..., object]) -> str:
    """A digest of the modules that define these, for entries too costly to build anew often."""
    return cache_key(*(Path(inspect.getfile(part)).read_bytes() for part in parts))
