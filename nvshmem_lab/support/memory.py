"""How much of the machine's memory can still be used."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """The bytes that are free, within a container's limit if there is one."""
    available = _field(Path("/proc/meminfo"), "MemAvailable:") << 10
    with contextlib.suppress(OSError, ValueError):  # no such controller, or a limit of "max"
        limit, used = (int((_CGROUP / f"memory.{name}").read_text()) for name in ("max", "current"))
        available = min(available, limit - used + _field(_CGROUP / "memory.stat", "inactive_file"))
    return available


def _field(path: Path, name: str) -> int:
    match = re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)
    return int(match[1]) if match else 0
