"""Writes an export's folder, and never over a file that is there."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..compiler.toolchain.architectures import arch_number
from ..compiler.toolchain.contract import with_standard
from ..errors import ArgumentError
from ..runtime.arrays import HeapArray
from ..runtime.launch.steps import Step
from ..runtime.session import Session
from ..support.paths import absolute, printable, user_path
from .main_file import MainFile

_FILES = Path(__file__).with_name("files")


def folder_path(folder: object) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise ArgumentError(f"export takes a folder's path first, not {type(folder).__name__}")
    return absolute(user_path(folder))


def export_steps(
    session: Session,
    steps: Sequence[Step],
    folder: Path,
    title: str,
    zeroed: Sequence[HeapArray] = (),
) -> Path:
    """Nothing is run, and nothing in the pool changes. Gives the folder."""
    with session.turn():
        main = MainFile(session, steps, zeroed, title)
    texts = {"main.cu": main.text, "CMakeLists.txt": _cmake_lists(main, session.backend.arch)}
    for header in _FILES.glob("*.cuh"):
        if f'#include "{header.name}"' in main.text:
            texts[header.name] = header.read_text()
    for code in main.modules.values():
        texts |= code.headers()
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"inputs/{name}": rows.tobytes() for name, rows in main.data.inputs.items()}
    _write(folder, files)
    return folder


def _cmake_lists(main: MainFile, pools_arch: str) -> str:
    options = [code.program.options for code in main.modules.values()]
    chosen = [each.arch for each in options if each.arch_was_chosen]
    arch = max(chosen, key=lambda name: (arch_number(name), name), default=pools_arch)
    flags = ["--expt-relaxed-constexpr", *with_standard(options[0].flags if options else ())]
    quoted = ['"' + re.sub(r'([\\"$;])', r"\\\1", flag) + '"' for flag in flags]
    text = (_FILES / "CMakeLists.txt.in").read_text().replace("@ARCH@", arch.removeprefix("sm_"))
    return text.replace("@FLAGS@", " ".join(quoted))


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """A file that is there with the same bytes is left, so that a cell can be run twice."""
    written: list[Path] = []
    try:
        missing = {name: data for name, data in files.items() if not _has(folder / name, data)}
        if taken := [name for name in missing if os.path.lexists(folder / name)]:
            raise ArgumentError(
                f"{printable(folder / taken[0])} exists, and export never overwrites a file. "
                "Nothing was written: give a new folder, or delete the old export."
            )
        for name, data in missing.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(data)
    except OSError as error:
        for path in written:
            path.unlink()
        raise ArgumentError(f"cannot export to {printable(folder)}: {error.strerror}") from None


def _has(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
