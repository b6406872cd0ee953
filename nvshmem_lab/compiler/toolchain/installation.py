"""Where the compilers, the headers and NVSHMEM are on this machine."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuda import pathfinder

from ...errors import Unsupported
from .cache import cache_key
from .stamps import stamp, stamps_under

_SYSTEM_TOOLKIT = Path("/usr/local/cuda")
_OLDEST_NVSHMEM = (3, 4, 5)


@dataclass(frozen=True)
class Nvshmem:
    """Headers and device library of one release."""

    include: Path
    device_library: Path
    version: str

    def identity(self) -> str:
        """A value that identifies this installation.

        It changes with any of the files, which a build from source does under one version.
        """
        return cache_key(self, stamp(self.device_library), stamps_under(self.include))


def cuda_major() -> int:
    """The CUDA version of the installed cuda-python, which decides the extra to install."""
    from cuda import bindings

    return int(bindings.__version__.partition(".")[0])


def install_command(extra: str = "") -> str:
    """The package is installed from a clone, so the command names a path."""
    return f"pip install '.[{extra}]'" if extra else "pip install ."


def nvshmem_remedy() -> str:
    driver = driver_version()
    major = min(driver[0], cuda_major()) if driver else 12
    return f"In a clone of nvshmem_lab, run: {install_command(f'cu{max(major, 12)}')}"


@functools.cache
def cuda_include_dirs() -> tuple[Path, ...]:
    """The folders of CUDA's runtime headers, libcu++ and `crt`, and cuRAND's if it is installed."""
    found = [pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl", "nvcc")]
    if not all(found):  # PyTorch's wheels, for one, bring only some of them
        toolkit = [_SYSTEM_TOOLKIT / "include", _SYSTEM_TOOLKIT / "include" / "cccl"]
        found += [str(folder) for folder in toolkit if folder.is_dir()]
    found.append(pathfinder.find_nvidia_header_directory("curand"))
    folders = tuple(dict.fromkeys(Path(folder) for folder in found if folder))
    if not any((folder / "cuda_runtime.h").exists() for folder in folders):
        raise Unsupported(
            f"CUDA's headers were not found. In a clone of nvshmem_lab, run: {install_command()}"
        )
    return folders


@functools.cache
def find_nvshmem() -> Nvshmem | None:
    """The installed NVSHMEM: a wheel, conda's, the system's, or the one under NVSHMEM_HOME."""
    home = os.environ.get("NVSHMEM_HOME")
    candidates = [pathfinder.find_nvidia_header_directory("nvshmem"), home and f"{home}/include"]
    for include in map(Path, filter(None, candidates)):
        library = _device_library(include)
        if library and (version := _nvshmem_version(include)):
            return Nvshmem(include, library, version)
    return None


def nvshmem_version() -> tuple[int, ...]:
    """What code is told if it asks. With no NVSHMEM, that is the oldest that is supported."""
    nvshmem = find_nvshmem()
    return tuple(map(int, nvshmem.version.split("."))) if nvshmem else _OLDEST_NVSHMEM


def require_nvshmem() -> Nvshmem:
    if nvshmem := find_nvshmem():
        return nvshmem
    raise Unsupported(f"GPU code that uses NVSHMEM needs NVSHMEM installed. {nvshmem_remedy()}")


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Unsupported(
            f"this needs {module} ({error}). In a clone of nvshmem_lab, run: "
            + install_command(extra)
        ) from None


def find_nvcc() -> Path | None:
    return find_tool("nvcc")


def find_tool(name: str) -> Path | None:
    """A wheel's program comes first, since it matches the other wheels."""
    wheel = cuda_include_dirs()[0].parent / "bin"
    homes = [f"{home}/bin" for key in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(key))]
    folders = [str(wheel), *homes, os.environ.get("PATH", os.defpath), f"{_SYSTEM_TOOLKIT}/bin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return Path(found) if found else None


@functools.cache
def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports. Asking does not initialise the driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if driver.cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None
    return version.value // 1000, version.value % 1000 // 10


def _device_library(include: Path) -> Path | None:
    name = "libnvshmem_device.a"
    beside = [include.parent / folder / name for folder in ("lib", "lib64")]
    # Debian's packages pair /usr/include/nvshmem_12 with /usr/lib/<triplet>/nvshmem/12.
    packaged = Path("/usr/lib").glob(f"*/{include.name.replace('_', '/')}/{name}")
    return next((path for path in [*beside, *packaged] if path.is_file()), None)


def _nvshmem_version(include: Path) -> str | None:
    for header in include.rglob("nvshmem*version.h"):
        pattern = r"#define NVSHMEM_VENDOR_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)"
        if numbers := re.findall(pattern, header.read_text(errors="replace")):
            return ".".join(numbers)
    return None
