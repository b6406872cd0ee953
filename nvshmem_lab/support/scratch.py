"""A temporary folder that also goes if this process is killed."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# It reads until this process sends a line or dies. A tool that outlives this process may add a
# file while the folder is being removed, and so fail one attempt.
_REMOVER = [
    "/bin/sh",
    "-c",
    'read line; for attempt in 1 2 3; do command -p rm -rf -- "$0" && break; done',
]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="nvshmem_lab-")).resolve()
    remover = subprocess.Popen(
        [*_REMOVER, folder],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        remover.communicate(b"\n")  # closing is not enough: a fork may hold the pipe too
