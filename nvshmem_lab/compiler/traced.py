"""The traced build of a program."""

from __future__ import annotations

import dataclasses

from ..errors import Unsupported
from ..support.wording import listed
from .compiled import CompiledProgram
from .frontend.translation import Translation
from .ptx.recording import with_recorder
from .ptx.sites import Site
from .source_program import SourceProgram


class TracedProgram(SourceProgram):
    """A program that records its NVSHMEM calls.

    It is always a quick build, since a call that has been inlined cannot be found again.
    """

    def __init__(self, untraced: CompiledProgram) -> None:
        if not isinstance(untraced, SourceProgram):
            raise Unsupported(
                "a trace records the NVSHMEM calls in CUDA C++ source, and "
                f"{listed(untraced.kernels)} did not come as that"
            )
        if reasons := untraced._needs_real_headers:
            raise Unsupported(
                f"the source uses {listed(reasons)}, which only NVSHMEM's own "
                "headers provide, so its calls cannot be traced"
            )
        super().__init__(untraced.unit, dataclasses.replace(untraced.options, build="quick"))
        self._untraced = untraced
        self._numbers: dict[Site, int] = {}
        self._initial = self._recorded(self._initial)

    @property
    def recorded_sites(self) -> tuple[Site, ...]:
        """The recorder's site n is at n - 1, in every translation that has been made so far."""
        return tuple(self._numbers)

    def portable(self, arch: str) -> Translation:
        return self._initial if arch == self.arch else self._recorded(super().portable(arch))

    def for_arch(self, arch: str) -> CompiledProgram:
        untraced = self._untraced.for_arch(arch)
        return self if untraced is self._untraced else TracedProgram(untraced)

    def _recorded(self, translation: Translation) -> Translation:
        ptx = with_recorder(translation.ptx, self.unit.file_named, self._numbers)
        return dataclasses.replace(translation, ptx=ptx)
