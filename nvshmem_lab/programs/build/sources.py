"""A program's own sources, compiled. Both backends link the same objects."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...compiler.frontend import diagnostics
from ...compiler.frontend.options import CompileKeywords, Options
from ...compiler.frontend.source import (
    CELL_NAME,
    SourceFile,
    from_text,
    looks_like_path,
    read_file,
)
from ...compiler.frontend.unit import Unit, gather_whole
from ...compiler.nvshmem.host_header import HEADER_NAMES, host_header
from ...compiler.nvshmem.real_names import is_in_real_headers
from ...compiler.ptx import ptx_text
from ...compiler.ptx.demangle import demangle
from ...compiler.ptx.merging import merged, undefined_symbols
from ...compiler.toolchain import installation
from ...compiler.toolchain.architectures import arch_number
from ...compiler.toolchain.contract import CompileJob
from ...compiler.toolchain.nvcc import NO_DEVICE_LAUNCHES, Nvcc
from ...errors import ArgumentError, CompileError, Diagnostic, Unsupported
from ...support.notices import progress, warn
from ...support.paths import current_folder, printable, user_path
from .flags import sort_flags
from .objects import CompiledObject, ObjectJob, compile_objects
from .tools import EXTRA_REMEDY, Mpi, find_host_compiler, find_mpi

ProgramSource = str | os.PathLike[str] | SourceFile

# MPI's C++ bindings were removed from its standard, and need a library of their own.
MPI_DEFINES = ("-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX")

_IN_DEVICE_LIBRARY = re.compile(r"malloc|free|vprintf|cuda\w+|__\w+")
_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
SOURCE_SUFFIXES = (".cu", *_HOST_SUFFIXES)
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh")
_UNKNOWN_NAME = re.compile(
    r"""(?:identifier |calling a __device__ function\()"(\w+)"""
    r"""|[‘'](\w+)[’'] (?:was not|does not)|^(\S+): No such"""
)
_IN_THE_EXTRA = re.compile(r"nvtx3/.*|nvml\.h|cuda_profiler_api\.h|curand\w*\.h")
# In DWARF 5, addr2line before 2.41 misnames the file that a #line directive gives.
_OWN_FLAGS = ("-lineinfo", "-Xcompiler=-gdwarf-4,-g1", *NO_DEVICE_LAUNCHES)


class NeedsRealHeaders(Unsupported):
    """A source uses something of NVSHMEM's that our header lacks."""


class ProgramSources:
    """The files of a program and how to compile them, read once."""

    def __init__(
        self, sources: ProgramSource | Sequence[ProgramSource], keywords: CompileKeywords
    ) -> None:
        self.options = Options.from_keywords(keywords)
        if self.options.instantiate:
            raise ArgumentError("a whole program instantiates its own templates: drop instantiate")
        self.flags = sort_flags(self.options.flags)
        headers = keywords.get("headers") or {}
        self.units = [gather_whole(file, self.options, headers) for file in _files(sources)]
        files = {file.name: file for unit in self.units for file in unit.files}
        words = frozenset().union(*(unit.words for unit in self.units))
        includes = frozenset().union(*(unit.system_includes for unit in self.units))
        # For messages, which may name a line of any of them.
        self.unit = Unit(
            self.units[0].main, tuple(files.values()), system_includes=includes, words=words
        )
        self.nvcc, self.host_compiler = Nvcc.find(), find_host_compiler(self.flags.host_compiler)
        self._has_warned = False

    @property
    def name(self) -> str:
        return Path(self.unit.main.name).name

    @property
    def title(self) -> str:
        return "main()" if self.name == CELL_NAME else printable(self.name)

    def arch_for(self, pools: str) -> str:
        arch = self.options.arch if self.options.arch_was_chosen else pools
        is_specific = self.flags.asks_for_specific_arch and arch_number(arch) >= 90
        return f"sm_{arch_number(arch)}a" if is_specific else arch

    def compiled(
        self, arch: str, with_real_headers: bool, beside: Sequence[ObjectJob]
    ) -> CompiledSources:
        """The jobs `beside` are compiled meanwhile, only to be in the cache."""
        mpi, mpi_problem = self._mpi()
        jobs = [self._job(n, arch, with_real_headers, mpi) for n in range(len(self.units))]
        with progress(f"Compiling {self.name} with nvcc."):
            objects = compile_objects(self.nvcc, self.host_compiler, [*jobs, *beside])[: len(jobs)]
        found = [
            diagnostic
            for unit, compiled in zip(self.units, objects, strict=True)
            for diagnostic in [*unit.warnings, *self._diagnostics(compiled)]
        ]
        if not all(compiled.code for compiled in objects):
            raise self._error(found, with_real_headers, mpi_problem)
        if not self._has_warned:
            for warning in dict.fromkeys(found):
                warn(str(warning))
        self._has_warned = True
        return CompiledSources(self, objects, arch, mpi)

    def _mpi(self) -> tuple[Mpi | None, str]:
        """Its absence only matters if the preprocessor does reach the include."""
        if not any("mpi.h" in unit.system_includes for unit in self.units):
            return None, ""
        try:
            return find_mpi(), ""
        except Unsupported as problem:
            return None, str(problem)

    def _job(self, number: int, arch: str, with_real_headers: bool, mpi: Mpi | None) -> ObjectJob:
        unit, folders = self.units[number], self.options.include_dirs
        headers = dict(unit.headers)
        if with_real_headers:
            folders = (installation.require_nvshmem().include, *folders)
        else:
            headers |= dict.fromkeys(HEADER_NAMES, host_header(unit.words, unit.pastes_tokens))
        suffix = Path(unit.main.name).suffix.lower()
        job = CompileJob(
            source=unit.text,
            headers=headers,
            arch=arch.replace("sm_", "compute_"),
            relocatable=True,
            include_dirs=(*folders, *(mpi.include_dirs if mpi else ())),
            flags=(*_OWN_FLAGS, *MPI_DEFINES, *self.flags.compiling),
            source_dir=(unit.main.folder or current_folder())
            if unit.has_computed_include
            else None,
        )
        return ObjectJob(f"unit{number}{suffix if suffix in _HOST_SUFFIXES else '.cu'}", job)

    def _diagnostics(self, compiled: CompiledObject) -> list[Diagnostic]:
        found = diagnostics.from_compiler(compiled.log, self.unit, failed=not compiled.code)
        # Those hints are for cells, which have no host code.
        return [dataclasses.replace(d, hint="") if "host" in d.hint else d for d in found]

    def _error(
        self, found: list[Diagnostic], has_real_headers: bool, mpi_problem: str
    ) -> Exception:
        for error in (each for each in found if each.severity == "error"):
            match = _UNKNOWN_NAME.search(error.message)
            name = next(filter(None, match.groups())) if match else ""
            where = f"{error.file}, line {error.line}"
            if name == "mpi.h" and mpi_problem:
                return Unsupported(f"{where}: the program includes mpi.h, and {mpi_problem}")
            if _IN_THE_EXTRA.fullmatch(name):
                return Unsupported(f"{where}: {name} was not found. {EXTRA_REMEDY}")
            is_declared = name in HEADER_NAMES or "does not include it" in error.hint
            if name and not (has_real_headers or is_declared) and is_in_real_headers(name):
                return NeedsRealHeaders(
                    f"{where}: the program uses {name}, which only NVSHMEM's own headers provide, "
                    "so it needs a GPU, and cannot be checked or traced"
                )
        return diagnostics.compile_error(found, self.unit)


class CompiledSources:
    """A program's objects for one architecture, and its device code as one module of PTX."""

    def __init__(
        self, sources: ProgramSources, objects: Sequence[CompiledObject], arch: str, mpi: Mpi | None
    ) -> None:
        self.sources, self.objects, self.arch = sources, objects, arch
        self.defined = frozenset().union(*(each.defined for each in objects))
        self.undefined = frozenset().union(*(each.undefined for each in objects)) - self.defined
        self.mpi = mpi if any(name.startswith("MPI_") for name in self.undefined) else None
        if "main" not in self.defined and not sources.flags.linked_files:
            raise CompileError(
                f"{printable(sources.name)} has no main(). To launch a kernel by itself, use "
                "%%cuda_kernel, pool.compile or nvshmem-lab run."
            )

    @property
    def uses_nvshmem(self) -> bool:
        return any("nvshmem" in name for name in self.undefined)

    def ptx(self) -> str:
        """Empty if no source is CUDA."""
        modules = [each.ptx for each in self.objects if each.ptx]
        return ptx_text.with_visible_kernels(merged(modules)) if modules else ""

    def require_device_definitions(self, ptx: str) -> None:
        """For a backend that has no device linker to say so."""
        for symbol in undefined_symbols(ptx):
            name = demangle(symbol).partition("(")[0].rpartition("::")[2]
            if name in self.sources.unit.words and not _IN_DEVICE_LIBRARY.fullmatch(name):
                log = f"error: Undefined reference to '{symbol}'"
                raise diagnostics.compile_error(
                    diagnostics.from_linker(log, ptx, self.sources.unit)
                )


def _files(sources: ProgramSource | Sequence[ProgramSource]) -> list[SourceFile]:
    given = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not given:
        raise ArgumentError("a program needs at least one source")
    files = [_read(source, is_alone=len(given) == 1) for source in given]
    names = [os.path.realpath(file.folder / Path(file.name).name) for file in files if file.folder]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ArgumentError(f"{printable(twice[0])} is given twice")
    return files


def _read(source: object, is_alone: bool) -> SourceFile:
    if isinstance(source, SourceFile):
        return source
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(
            f"a program's source is text, a path or a list of paths, not {type(source).__name__}"
        )
    suffixes = (*SOURCE_SUFFIXES, *_HEADER_SUFFIXES)
    if isinstance(source, str) and is_alone and not looks_like_path(source, suffixes):
        return from_text(CELL_NAME, source)
    if isinstance(source, str) and "\n" in source.strip():
        raise ArgumentError("a list of sources holds paths. Give a single source as text.")
    path = user_path(source.strip() if isinstance(source, str) else source)
    if path.suffix.lower() in _HEADER_SUFFIXES:
        raise ArgumentError(f"{printable(path)} is a header: list only the files that include it")
    return read_file(path)
