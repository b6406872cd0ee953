"""The programs that building and running a whole program takes, beside nvcc."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import NamedTuple

from ...compiler.toolchain import installation
from ...compiler.toolchain.nvcc import capture
from ...errors import Unsupported

EXTRA_REMEDY = f"In a clone of nvshmem_lab, run: {installation.install_command('programs')}"
_BINUTILS = ("nm", "addr2line")


class Mpi(NamedTuple):
    """An installed MPI: its launcher, and what its compiler wrapper adds."""

    launcher: Path
    include_dirs: tuple[Path, ...]
    link_flags: tuple[str, ...]


def find_host_compiler(chosen: str = "") -> Path:
    """The one that nvcc uses. `chosen` is the value of -ccbin, which may be a folder."""
    name = chosen or os.environ.get("NVCC_CCBIN") or "g++"
    found = shutil.which(os.path.join(name, "g++") if os.path.isdir(name) else name)
    missing = [tool for tool in _BINUTILS if not shutil.which(tool)]
    if not found or missing:
        raise Unsupported(
            f"a whole program needs {missing[0] if found else name}, which was not found. Install "
            "g++ with your system's package manager, as in: sudo apt install g++"
        )
    return Path(found)


def find_mpi() -> Mpi:
    """The one on PATH comes first, since a cluster's own knows its network."""
    folders = [os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")]
    wrapper = shutil.which("mpicc", path=os.pathsep.join(folders))
    launcher = wrapper and shutil.which("mpiexec", path=os.path.dirname(wrapper))
    if not wrapper or not launcher:
        raise Unsupported(f"mpicc and mpiexec were not found on PATH. {EXTRA_REMEDY}")
    return _described(wrapper, launcher)


@functools.cache
def _described(wrapper: str, launcher: str) -> Mpi:
    shown = capture([wrapper, "-show"])
    if shown.returncode:
        raise Unsupported(f"{wrapper} -show failed: {shown.stdout.strip()}")
    flags = shlex.split(shown.stdout)[1:]
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    others = [flag for flag in flags if not flag.startswith("-I")]
    return Mpi(Path(launcher), tuple(folders), tuple(others))
