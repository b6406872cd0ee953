"""The package's own environment variables."""

from __future__ import annotations

import os

from ..errors import ArgumentError


def whole_number(variable: str, default: int, least: int = 0) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        bound = f" of at least {least}" if least else ""
        raise ArgumentError(f"{variable} must be a whole number{bound}, not {text!r}")
    return int(text)
