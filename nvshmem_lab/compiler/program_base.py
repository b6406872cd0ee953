"""The program that users hold."""

from __future__ import annotations

import os

from ..errors import Diagnostic
from ..support.compatibility import KeepsReleasedNames
from .compiled import CompiledProgram, Format
from .frontend.signatures import Kernels
from .saved.programs import save


class Program(KeepsReleasedNames):
    """Compiled code that any pool can load. `compile` and `load` make one."""

    def __init__(self, compiled: CompiledProgram) -> None:
        self._compiled = compiled

    @property
    def source(self) -> str:
        return self._compiled.source

    @property
    def kernels(self) -> Kernels:
        """Each kernel's signature, by name."""
        return self._compiled.kernels

    @property
    def uses_nvshmem(self) -> bool:
        return self._compiled.uses_nvshmem

    @property
    def build(self) -> str:
        """Either "quick", which calls cached wrappers of NVSHMEM, or "full"."""
        return self._compiled.build

    @property
    def arch(self) -> str:
        return self._compiled.arch

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._compiled.warnings

    @property
    def format(self) -> Format:
        """Whether the `image` is PTX or a cubin."""
        return self._compiled.format

    @property
    def image(self) -> bytes:
        """What a GPU loads."""
        return self._compiled.image

    @property
    def ptx(self) -> str:
        return self._compiled.ptx

    @property
    def cubin(self) -> bytes:
        """Machine code, whatever the `format`."""
        return self._compiled.cubin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.nvlab` file, which `load` opens on any machine."""
        save(self._compiled, path)

    def __repr__(self) -> str:
        return repr(self._compiled)

    def _for_arch(self, arch: str) -> Program:
        return self._holding(self._compiled.for_arch(arch))

    def _in_full_build(self) -> Program:
        return self._holding(self._compiled.in_full_build())

    def _instantiate(self, name: str) -> Program:
        return self._holding(self._compiled.instantiate(name))

    def _holding(self, compiled: CompiledProgram) -> Program:
        return self if compiled is self._compiled else Program(compiled)
