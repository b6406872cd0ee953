"""The traced build of a program."""

from __future__ import annotations

import dataclasses

from ..errors import Unsupported
from ..support.wording import listed
from .binaries.program import BinaryProgram
from .binaries.ptx import Ptx
from .compiled import CompiledProgram
from .frontend.signatures import Kernels
from .frontend.translation import Translation
from .ptx.recording import with_recorder
from .ptx.sites import Site
from .ptx.variables import VariableSymbol
from .source_program import SourceProgram


class TracedProgram(CompiledProgram):
    """A program that records its NVSHMEM calls."""

    _untraced: CompiledProgram
    _numbers: dict[Site, int]

    @property
    def recorded_sites(self) -> tuple[Site, ...]:
        """The recorder's site n is at n - 1, in every translation that has been made so far."""
        return tuple(self._numbers)

    def for_arch(self, arch: str) -> CompiledProgram:
        untraced = self._untraced.for_arch(arch)
        return self if untraced is self._untraced else traced(untraced)


def traced(program: CompiledProgram) -> TracedProgram:
    if isinstance(program, SourceProgram):
        return _TracedSource(program)
    if isinstance(program, BinaryProgram) and program.is_traceable:
        return _TracedPtx(program)
    raise Unsupported(
        "a trace records the NVSHMEM calls in CUDA C++ source, Triton and Numba, and "
        f"{listed(program.kernels)} did not come as one of those"
    )


class _TracedSource(TracedProgram, SourceProgram):
    """A traced build of CUDA C++.

    It is always a quick build, since a call that has been inlined cannot be found again.
    """

    def __init__(self, untraced: SourceProgram) -> None:
        if reasons := untraced._needs_real_headers:
            raise Unsupported(
                f"the source uses {listed(reasons)}, which only NVSHMEM's own "
                "headers provide, so its calls cannot be traced"
            )
        super().__init__(untraced.unit, dataclasses.replace(untraced.options, build="quick"))
        self._untraced, self._numbers = untraced, {}
        self._initial = self._recorded(self._initial)

    def portable(self, arch: str) -> Translation:
        return self._initial if arch == self.arch else self._recorded(super().portable(arch))

    def _recorded(self, translation: Translation) -> Translation:
        ptx = with_recorder(translation.ptx, self.unit.file_named, self._numbers)
        return dataclasses.replace(translation, ptx=ptx)


class _TracedPtx(TracedProgram, BinaryProgram):
    """A traced build of the PTX that a Python kernel was compiled to."""

    def __init__(self, untraced: BinaryProgram) -> None:
        self._untraced, self._numbers = untraced, {}
        ptx = with_recorder(untraced.ptx, untraced.unit.file_named, self._numbers)
        pieces = untraced._pieces if ptx == untraced.ptx else [Ptx(ptx.encode())]
        super().__init__(untraced.unit, untraced.options, pieces)

    @property
    def variables(self) -> list[VariableSymbol]:
        return self._untraced.variables

    @property
    def kernels(self) -> Kernels:
        return self._untraced.kernels

    def portable(self, arch: str) -> Translation:
        return dataclasses.replace(super().portable(arch), kernels=self.kernels)
