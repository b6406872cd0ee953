"""Runs slow compiler tasks in child processes, where they overlap and can be interrupted."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from ...errors import CompileError
from ...support.background import foreground
from ...support.processes import describe_exit, python_command, python_environment, usable_cores
from ...support.scratch import scratch_folder
from .contract import ToolOutput

CompilerTask = Callable[[], ToolOutput]


def run_in_children(tasks: Sequence[CompilerTask]) -> Generator[tuple[int, ToolOutput], None, None]:
    """Yield each task's index and output as it ends. Closing the iterator kills the rest."""
    try:
        with foreground:
            yield from _run_all(tasks)
    except OSError as error:
        raise CompileError(
            f"cannot run the compiler: {error}. If the disk is full, name another folder in TMPDIR."
        ) from None


def _run_all(tasks: Sequence[CompilerTask]) -> Generator[tuple[int, ToolOutput], None, None]:
    waiting, cores = list(enumerate(tasks)), usable_cores()
    running: dict[int, subprocess.Popen[bytes]] = {}
    with scratch_folder() as folder:
        try:
            while waiting or running:
                while waiting and len(running) < cores:
                    index, task = waiting.pop(0)
                    running[index] = _start(task, folder / str(index))
                time.sleep(0.005)
                for index in [index for index in running if running[index].poll() is not None]:
                    yield index, _collect(running.pop(index), folder / str(index))
        finally:
            for child in running.values():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # the group holds nvcc's own children
                child.wait()


def run_in_child(task: CompilerTask) -> ToolOutput:
    return dict(run_in_children([task]))[0]


def _start(task: CompilerTask, file: Path) -> subprocess.Popen[bytes]:
    file.write_bytes(pickle.dumps(task))
    with file.with_suffix(".log").open("wb") as log:
        return subprocess.Popen(
            python_command(__name__, file, os.getpid()),
            env=python_environment({"TMPDIR": str(file.parent)}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _collect(child: subprocess.Popen[bytes], file: Path) -> ToolOutput:
    if child.returncode:
        log = file.with_suffix(".log").read_text(errors="replace")
        raise CompileError(f"the compiler {describe_exit(child.returncode)}\n{log[-2000:]}")
    output: ToolOutput = pickle.loads(file.read_bytes())
    return output


def _end_with_parent(parent_pid: int) -> None:
    """A parent that is killed cannot end us, or nvcc's own children."""
    while os.getppid() == parent_pid:
        time.sleep(0.1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _serve(file: Path, parent_pid: int) -> None:
    threading.Thread(target=_end_with_parent, args=(parent_pid,), daemon=True).start()
    task: CompilerTask = pickle.loads(file.read_bytes())
    file.write_bytes(pickle.dumps(task()))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]))
