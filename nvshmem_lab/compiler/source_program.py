"""A program that is built from CUDA C++."""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

from ..errors import Diagnostic, Unsupported
from ..support.wording import listed
from . import real_headers, toolchain
from .linking import link
from .options import Options
from .program_base import Format, Program
from .signatures import Kernels
from .sites import Sites, with_sites
from .tools import compiler_named
from .translation import Translation, translate
from .unit import Unit


class Built(NamedTuple):
    """All that compilers have made of a source. With it, a program needs none of them."""

    needs_real_headers: list[str]
    outline: Translation
    final: Translation
    cubin: bytes
    cuda_version: tuple[int, int]
    nvshmem_version: str | None


class SourceProgram(Program):
    def __init__(self, unit: Unit, options: Options, built: Built | None = None) -> None:
        super().__init__(unit, options)
        self._built = built
        reasons = built.needs_real_headers if built else real_headers.reasons_to_use(unit)
        self._needs_real_headers = reasons
        # The slim header goes first even in a full build: it finds a typo a hundred times sooner,
        # and only there can the PTX show which kernels wait.
        self._outline = built.outline if built else translate(unit, options, bool(reasons))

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
    def format(self) -> Format:
        # A driver refuses PTX from a newer compiler, but loads its cubins.
        driver = toolchain.driver_version()
        return "cubin" if self.uses_nvshmem or (driver and driver < self.cuda_version) else "ptx"

    @property
    def cuda_version(self) -> tuple[int, int]:
        """That of the compiler which built it."""
        if self._built:
            return self._built.cuda_version
        return compiler_named(self.options.compiler).version()

    @property
    def ptx(self) -> str:
        return self._final.ptx

    @functools.cached_property
    def cubin(self) -> bytes:
        if self._built:
            return self._built.cubin
        ptx, sites = self._with_sites
        return link(ptx, self.uses_nvshmem, self.unit, self.options, sites)

    @property
    def sites(self) -> Sites:
        return self._with_sites[1]

    def check_image(self) -> None:
        if not self.uses_nvshmem or toolchain.find_nvshmem():
            _ = self.cubin

    def symbol(self, kernel: str) -> str:
        position = list(self.kernels).index(self.kernels[kernel].name)
        final = self._final.kernels
        # The two compilers spell int64_t differently, and so may the two builds a kernel's name.
        return (final[kernel] if kernel in final else list(final.values())[position]).symbol

    def portable(self, arch: str) -> Translation:
        if self._needs_real_headers:
            raise Unsupported(
                f"the source uses {listed(self._needs_real_headers)}, which only NVSHMEM's own "
                "headers provide, so it needs a GPU"
            )
        if arch == self.arch:
            return self._outline
        return translate(self.unit, dataclasses.replace(self.options, arch=arch))

    def in_full_build(self) -> Program:
        if not self.uses_nvshmem or self.build == "full":
            return self
        return SourceProgram(self.unit, dataclasses.replace(self.options, build="full"))

    def instantiate(self, name: str) -> Program:
        instances = (*self.options.instantiate, name)
        return SourceProgram(self.unit, dataclasses.replace(self.options, instantiate=instances))

    def for_arch(self, arch: str) -> Program:
        if self.options.arch_was_chosen or arch == self.arch:
            return self
        return SourceProgram(self.unit, dataclasses.replace(self.options, arch=arch))

    def built(self) -> Built | None:
        """None where NVSHMEM is needed and missing."""
        nvshmem = toolchain.find_nvshmem() if self.uses_nvshmem else None
        if self._built or (self.uses_nvshmem and not nvshmem):
            return self._built
        version = nvshmem.version if nvshmem else None
        stages = (self._outline, self._final, self.cubin)
        return Built(self._needs_real_headers, *stages, self.cuda_version, version)

    @functools.cached_property
    def _with_sites(self) -> tuple[str, Sites]:
        return with_sites(self.ptx, self.unit)

    @functools.cached_property
    def _final(self) -> Translation:
        if self._built:
            return self._built.final
        if self.uses_nvshmem and self.options.build == "full" and not self._needs_real_headers:
            return translate(self.unit, self.options, with_real_headers=True)
        return self._outline
