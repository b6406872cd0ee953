"""A compiled source: its kernels, and the image that a GPU would load."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import Literal, Unpack

from ..errors import Diagnostic, Unsupported
from ..support.notices import say
from ..support.wording import listed
from . import real_headers, toolchain
from .linking import link
from .options import DEFAULT_ARCH, CompileKeywords, Options
from .signatures import Kernels
from .sites import Sites, with_sites
from .source import SourceFile, read_source
from .tools import compiler_named
from .translation import Translation, translate
from .unit import Unit, gather

Source = str | os.PathLike[str]


class Program:
    """Made by `compile`. Each stage is built when it is first needed, and then kept."""

    def __init__(self, unit: Unit, options: Options) -> None:
        self.unit = unit
        self.options = options
        self._needs_real_headers = real_headers.reasons_to_use(unit)
        # The slim header goes first even in a full build: it finds a typo a hundred times sooner,
        # and only there can the PTX show which kernels wait.
        self._outline = translate(unit, options, bool(self._needs_real_headers))

    @property
    def source(self) -> str:
        return self.unit.main.text

    @property
    def arch(self) -> str:
        return self.options.arch

    @property
    def kernels(self) -> Kernels:
        return self._outline.kernels

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._outline.warnings

    @property
    def uses_nvshmem(self) -> bool:
        return self._outline.uses_nvshmem

    @property
    def build(self) -> str:
        """The build in use, which is "full" also where the quick one lacks something."""
        return "full" if self._needs_real_headers else self.options.build

    @functools.cached_property
    def format(self) -> Literal["ptx", "cubin"]:
        # A driver refuses PTX from a newer compiler, but loads its cubins.
        driver, compiler = toolchain.driver_version(), compiler_named(self.options.compiler)
        return "cubin" if self.uses_nvshmem or (driver and driver < compiler.version()) else "ptx"

    @property
    def ptx(self) -> str:
        return self._final.ptx

    @functools.cached_property
    def image(self) -> bytes:
        return self.ptx.encode() if self.format == "ptx" else self.cubin

    @functools.cached_property
    def cubin(self) -> bytes:
        """Machine code, whatever the `format`."""
        watched = dataclasses.replace(self._final, ptx=self._with_sites[0])
        return link(watched, self.unit, self.options)

    @property
    def sites(self) -> Sites:
        """The NVSHMEM calls that the `image` reports on. The full build has none."""
        return self._with_sites[1]

    def check_image(self) -> None:
        """Raise what the assembler and the linker have to say, if they can be asked here."""
        if not self.uses_nvshmem or toolchain.find_nvshmem():
            _ = self.cubin

    def symbol(self, kernel: str) -> str:
        """The kernel's name in the `image`."""
        position = list(self.kernels).index(self.kernels[kernel].name)
        final = self._final.kernels
        # The two compilers spell int64_t differently, and so may the two builds a kernel's name.
        return (final[kernel] if kernel in final else list(final.values())[position]).symbol

    def portable(self, arch: str) -> Translation:
        """PTX that calls only the primitives of the device API, for a backend that has its own."""
        if self._needs_real_headers:
            raise Unsupported(
                f"the source uses {listed(self._needs_real_headers)}, which only NVSHMEM's own "
                "headers provide, so it needs a GPU"
            )
        if arch == self.arch:
            return self._outline
        return translate(self.unit, dataclasses.replace(self.options, arch=arch))

    def instantiate(self, name: str) -> Program:
        """This program with one more instance of a kernel template, such as "scale<float, 4>"."""
        instances = (*self.options.instantiate, name)
        return Program(self.unit, dataclasses.replace(self.options, instantiate=instances))

    def for_arch(self, arch: str) -> Program:
        """This program for the given GPU, unless its author chose one."""
        if self.options.arch_was_chosen or arch == self.arch:
            return self
        return Program(self.unit, dataclasses.replace(self.options, arch=arch))

    def __repr__(self) -> str:
        nvshmem = f"NVSHMEM, {self.build} build, " if self.uses_nvshmem else ""
        names = listed([*self.kernels, *self.kernels.templates])
        return f"<Program {names}: {nvshmem}{self.format} for {self.arch}>"

    @functools.cached_property
    def _with_sites(self) -> tuple[str, Sites]:
        return with_sites(self.ptx, self.unit)

    @functools.cached_property
    def _final(self) -> Translation:
        if self.uses_nvshmem and self.options.build == "full" and not self._needs_real_headers:
            return translate(self.unit, self.options, with_real_headers=True)
        return self._outline


def translate_source(
    source: Source | SourceFile, keywords: CompileKeywords, arch: str = DEFAULT_ARCH
) -> Program:
    """A program whose image is not built yet. Its warnings are shown."""
    options = Options.from_keywords(keywords, arch)
    main = source if isinstance(source, SourceFile) else read_source(source)
    program = Program(gather(main, options, keywords.get("headers") or {}), options)
    for warning in program.warnings:
        say(str(warning))
    return program


def compile(source: Source, **keywords: Unpack[CompileKeywords]) -> Program:  # noqa: A001
    """Compile CUDA C++, given as text or as a path. It needs neither a GPU nor a pool.

    The keywords are `arch`, `compiler`, `build`, `defines`, `include_dirs`, `headers`, `options`
    and `instantiate`. Where NVSHMEM is not installed, a source that uses it is checked and can
    run on the CPU backend, and only its `image` is missing.
    """
    program = translate_source(source, keywords)
    program.check_image()
    return program
