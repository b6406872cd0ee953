"""The files that the driver and NVSHMEM leave in /dev/shm when PEs take turns on a GPU.

NVSHMEM's has the same name in every job, so a second pool would even share it with the first.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_SHARED = Path("/dev/shm")


@contextlib.contextmanager
def exclusive_lock() -> Iterator[None]:
    """Keeps other pools of this host from starting, until our files have no names."""
    folder = os.open(_SHARED, os.O_RDONLY)  # a lock on the folder itself leaves nothing behind
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def unlink_mapped() -> None:
    """Unlink this worker's files, once every PE has opened them. The mappings stay."""
    maps = Path("/proc/self/maps").read_text()
    for name in set(re.findall(rf"{_SHARED}/(mps_shm\w*)$", maps, re.MULTILINE)):
        (_SHARED / name).unlink(missing_ok=True)
    unlink_for([os.getpid()])


def unlink_for(pids: Iterable[int]) -> None:
    for pid in pids:
        for path in _SHARED.glob(f"cuda.shm.{os.getuid():x}.{pid:x}.*"):
            path.unlink(missing_ok=True)
