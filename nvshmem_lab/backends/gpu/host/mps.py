"""The notebook's handle on MPS, which lets the kernels of several PEs share a GPU at once."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from ....errors import Unsupported
from ....support.processes import python_command, python_environment
from . import mps_watchdog


def mps_problem() -> str:
    return "" if shutil.which(mps_watchdog.CONTROL) else f"{mps_watchdog.CONTROL} is not on PATH"


class Mps:
    """A pool's use of an MPS daemon, through the watchdog process that owns it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        if problem := mps_problem():
            raise Unsupported(problem)
        self._watchdog = subprocess.Popen(
            python_command(mps_watchdog.__name__, os.getpid()),
            env=python_environment(environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._watchdog.stdout
        self.pipe_folder = self._watchdog.stdout.readline().strip()
        if not self.pipe_folder:
            raise Unsupported(self._watchdog.communicate()[1].strip())

    def watch(self, pids: Sequence[int]) -> None:
        print(*pids, file=self._watchdog.stdin, flush=True)

    def close(self) -> None:
        """Stop and kill the watched workers, and end the daemon if it is ours."""
        with contextlib.suppress(BrokenPipeError):
            self._watchdog.communicate("end\n")
