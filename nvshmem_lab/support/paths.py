"""Paths that may hold any bytes, in a process whose current folder may have been deleted."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..errors import ArgumentError

FOLDER_DELETED = "the current folder has been deleted"

_UNPRINTABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def current_folder() -> Path | None:
    """The current folder, or None if it has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as a user gave it, with `~` expanded."""
    if "\0" in str(name):
        raise ArgumentError(f"{printable(name)} is no path: it holds a NUL character")
    return Path(os.path.expanduser(name))


def absolute(path: Path) -> Path:
    if path.is_absolute():
        return path
    if folder := current_folder():
        return folder / path
    raise ArgumentError(
        f"{printable(path)} is a relative path, and {FOLDER_DELETED}. "
        "Give the full path, or change to a folder that exists."
    )


def printable(path: str | os.PathLike[str]) -> str:
    """The path for a message: control characters and bytes that are no UTF-8 are escaped."""
    return _UNPRINTABLE.sub(_escaped, os.fspath(path))


def _escaped(match: re.Match[str]) -> str:
    # Python keeps an undecodable byte of a file name as U+DC00 plus the byte.
    return ascii(match[0])[1:-1].replace("\\udc", "\\x")
