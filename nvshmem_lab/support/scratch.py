"""A temporary folder that also goes if this process is killed."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Its input ends when this process does, or lets go of it.
_REMOVER = ["/bin/sh", "-c", 'read line; command -p rm -rf -- "$0"']


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp()).resolve()
    with subprocess.Popen([*_REMOVER, folder], stdin=subprocess.PIPE, start_new_session=True):
        yield folder
