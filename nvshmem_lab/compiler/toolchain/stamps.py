"""Cheap evidence that files have not changed."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """A file's status. Tools that restore `modified_ns` cannot restore `changed_ns`."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def stamp(path: str | Path) -> Stamp | None:
    """A file's stamp, or None if there is no such file. Links are followed."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamps_under(folder: Path) -> dict[str, Stamp | None]:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return {path: stamp(path) for path in sorted(paths)}
