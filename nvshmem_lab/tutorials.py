"""The course's notebooks, and how a user gets copies to work in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from .errors import ArgumentError, Unsupported

_PACKAGE = Path(__file__).parent
# A wheel has them inside the package, and a clone beside it.
_HOMES = (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks")


def notebooks() -> list[Path]:
    for home in _HOMES:
        if found := sorted(home.glob("*.ipynb")):
            return found
    raise Unsupported(f"there are no notebooks in {_HOMES[0]}. Install nvshmem_lab again.")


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
