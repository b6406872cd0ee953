"""From a text or a path to a `Program`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Unpack

from ..errors import ArgumentError
from ..support.notices import warn
from ..support.paths import printable
from ..support.wording import listed
from .binaries.program import FileProgram, read_binary
from .compiled import CompiledProgram
from .elf.fatbin import MAX_BYTES
from .frontend.options import DEFAULT_ARCH, CompileKeywords, Options
from .frontend.source import BINARY_SUFFIXES, SourceFile, as_path, read_bytes, read_source
from .frontend.unit import gather
from .program_base import Program
from .saved.programs import read_saved
from .source_program import SourceProgram

__all__ = ["Program", "Source", "compile", "load", "translate_source"]

Source = str | os.PathLike[str]

_ONLY_FOR_SOURCE = ("defines", "include_dirs", "forced_includes", "instantiate")


def translate_source(
    source: Source | SourceFile, keywords: CompileKeywords, arch: str = DEFAULT_ARCH
) -> CompiledProgram:
    """A program whose image is not built yet. Its warnings are shown."""
    options = Options.from_keywords(keywords, arch)
    if not isinstance(source, SourceFile):
        if (path := as_path(source)) and path.suffix.lower() in BINARY_SUFFIXES:
            return _from_binary(path, options)
        source = read_source(source)
    program = SourceProgram(gather(source, options, keywords.get("headers") or {}), options)
    for warning in program.warnings:
        warn(str(warning))
    return program


def compile(source: Source, **keywords: Unpack[CompileKeywords]) -> Program:  # noqa: A001
    """Compile CUDA C++, given as text or as a path. It needs neither a GPU nor a pool.

    The keywords are `arch`, `compiler`, `build`, `defines`, `include_dirs`, `headers`, `options`
    and `instantiate`. Where NVSHMEM is not installed, a source that uses it is checked and can
    run on the CPU backend, and only its `image` is missing.

    A path may also name a .ptx, .cubin, .fatbin or .tileirbc file.
    """
    program = translate_source(source, keywords)
    if isinstance(program, FileProgram):
        program = program.for_own_arch()
    program.check_image()
    return Program(program)


def load(path: str | os.PathLike[str], *, trust: bool = False) -> Program:
    """Open what `program.save` wrote. It is built again if it was made with other versions.

    Unusual compiler flags can run commands, so a file that has any needs `trust=True`.
    """
    return Program(read_saved(path, trust))


def _from_binary(path: Path, options: Options) -> CompiledProgram:
    data, shown = read_bytes(path, MAX_BYTES), printable(path)
    if given := [name for name in _ONLY_FOR_SOURCE if getattr(options, name)]:
        raise ArgumentError(f"{shown} is compiled already, so {listed(given)} cannot apply to it")
    return read_binary(shown, data, options)
