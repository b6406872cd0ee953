"""Starting fresh interpreters that see this package, and tying their lives to ours."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import resource
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from .paths import current_folder

_PR_SET_PDEATHSIG = 1
_STAT_EXIT_CODE = 49  # of the fields in /proc/PID/stat that follow the name

# Every launch asks, and a system call is slow in a sandbox.
own_pid = functools.cache(os.getpid)
os.register_at_fork(after_in_child=own_pid.cache_clear)


def python_command(module: str, *arguments: object) -> list[str]:
    # -P: a user's own `queue.py` in the working directory must not shadow the real one.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def import_paths() -> list[str]:
    """`sys.path` in full paths. Relative ones lead nowhere once the current folder is deleted."""
    has_folder = current_folder() is not None
    return [os.path.abspath(path) for path in sys.path if has_folder or os.path.isabs(path)]


def python_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment, with whatever was added to `sys.path` at run time."""
    here, ours = str(current_folder()), str(Path(__file__).parents[2])
    # Our own folder keeps its place, or a child could import another installed copy of us.
    paths = [path for path in import_paths() if path != here or path == ours]
    paths.append(ours)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **(extra or {})}


def usable_cores() -> int:
    """The cores that this process may run on, within a container's quota if there is one."""
    cores = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # no such controller, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def die_with_parent(parent_pid: int) -> None:
    """Have the kernel kill this process when the *thread* that started it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:  # it was gone before we asked
        os._exit(1)


def disable_core_dumps() -> None:
    """Turn core dumps off. One would hold the whole heap, and delay the report of the crash."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    with contextlib.suppress(OSError):  # the limit does not apply to a system that pipes its dumps
        Path("/proc/self/coredump_filter").write_text("0")


def failure_under_way(pid: int) -> int | None:
    """The return code of a process that has begun to end with an error or by a signal.

    A GPU's driver can take many seconds to release a process, and until then it cannot be reaped.
    """
    with contextlib.suppress(OSError, IndexError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        is_stopped = fields[0] in (b"T", b"t")  # and then the field holds the signal that did that
        if (status := int(fields[_STAT_EXIT_CODE])) and not is_stopped:
            return os.waitstatus_to_exitcode(status)
    return None


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:  # real-time signals have none
        return f"signal {number}"


def describe_exit(returncode: int) -> str:
    if returncode < 0:
        return f"was killed by {signal_name(-returncode)}"
    return f"exited with code {returncode}"
