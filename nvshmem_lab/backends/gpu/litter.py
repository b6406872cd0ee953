"""The files that the driver and NVSHMEM leave in /dev/shm when PEs take turns on a GPU.

NVSHMEM's has the same name in every job, so a second pool would even share it with the first.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

_SHARED = Path("/dev/shm")


def unlink_mapped() -> None:
    """For a worker to call once every PE has opened them. The mappings stay."""
    maps = Path("/proc/self/maps").read_text()
    for name in set(re.findall(rf"{_SHARED}/(mps_shm\w*)$", maps, re.MULTILINE)):
        (_SHARED / name).unlink(missing_ok=True)
    unlink_for([os.getpid()])


def unlink_for(pids: Iterable[int]) -> None:
    for pid in pids:
        for path in _SHARED.glob(f"cuda.shm.{os.getuid():x}.{pid:x}.*"):
            path.unlink(missing_ok=True)
