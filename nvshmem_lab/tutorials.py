"""The course's notebooks, how a user gets copies to work in, and what they need installed."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from pathlib import Path

from .errors import ArgumentError, Unsupported

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package, and a clone beside it.
_FOLDERS = (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks")
_PACKAGES_OF_EXTRA = {
    "cluster": ["ipyparallel"],
    "numba": ["numba_cuda", "cffi"],
    "triton": ["triton"],
}


def require(need: str) -> None:
    """Raise `Unsupported`, with the command to install it, if "nvshmem" or an extra is missing."""
    from .compiler.toolchain import installation  # copying the course needs none of CUDA's packages

    if need == "programs":
        _require_program_tools()
        return
    if need == "nvshmem":
        if installation.find_nvshmem():
            return
        missing, remedy = "NVSHMEM", installation.nvshmem_remedy()
    elif need in _PACKAGES_OF_EXTRA:
        absent = [name for name in _PACKAGES_OF_EXTRA[need] if not importlib.util.find_spec(name)]
        if not absent:
            return
        missing = absent[0]
        remedy = f"In a clone of nvshmem_lab, run: {installation.install_command(need)}"
    else:
        known = ["nvshmem", "programs", *_PACKAGES_OF_EXTRA]
        raise ArgumentError(f"expected one of {known}, not {need!r}")
    raise Unsupported(
        f"this notebook needs {missing}, which is not installed. {remedy}\n"
        "Then restart the notebook's kernel."
    )


def _require_program_tools() -> None:
    from .compiler.toolchain.nvcc import Nvcc
    from .programs.build.tools import find_host_compiler

    Nvcc.find()
    find_host_compiler()


def notebooks() -> list[Path]:
    for folder in _FOLDERS:
        if found := sorted(folder.glob("*.ipynb")):
            return found
    raise Unsupported(f"there are no notebooks in {_FOLDERS[0]}. Install nvshmem_lab again.")


def copy_to(folder: Path) -> Iterator[tuple[Path, str]]:
    """Copy each notebook that the folder lacks, and tell what became of every one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in notebooks():
            yield (copy := folder / notebook.name), _write_new(copy, notebook.read_bytes())
    except FileExistsError:
        raise ArgumentError(f"expected a folder, and {folder} is a file") from None
    except OSError as error:
        raise ArgumentError(f"cannot copy the tutorials to {folder}: {error}") from None


def _write_new(path: Path, content: bytes) -> str:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        if path.read_bytes() == content:
            return "already there"
        return "differs, so it was kept. Move it away to get a fresh copy."
    return "copied"
