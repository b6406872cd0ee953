"""A program that was compiled elsewhere."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Sequence

from ...errors import CompileError, Unsupported
from ...support.wording import listed
from ..compiled import CompiledProgram, Format
from ..elf import fatbin, sections
from ..elf.damaged import Damaged
from ..frontend.options import Options
from ..frontend.signatures import Kernels
from ..frontend.source import SourceFile
from ..frontend.translation import Translation
from ..frontend.unit import Unit
from ..ptx.sites import Sites
from ..toolchain import installation
from ..toolchain.architectures import arch_number
from . import tile_ir
from .cubin import Cubin
from .piece import Piece
from .ptx import AssemblerTooOld, Ptx


class BinaryProgram(CompiledProgram):
    """A program made of PTX or cubins. It uses the best for its GPU, as the driver would."""

    def __init__(self, unit: Unit, options: Options, pieces: Sequence[Piece]) -> None:
        super().__init__(unit, options)
        self._given = pieces

    @property
    def kernels(self) -> Kernels:
        return self._described.kernels

    @property
    def uses_nvshmem(self) -> bool:
        return self._described.uses_nvshmem

    @property
    def is_traceable(self) -> bool:
        """Whether it has PTX whose NVSHMEM calls can be found, each with a line of its `unit`."""
        return False

    @property
    def build(self) -> str:
        return "quick" if self._described.sites(self.unit).calls else "full"

    @property
    def format(self) -> Format:
        return self._described.format

    @property
    def ptx(self) -> str:
        if ptx := self._ptx_for(self.arch):
            return ptx.text
        raise Unsupported(f"{self._holdings}, and no PTX")

    @property
    def image(self) -> bytes:
        _ = self._chosen
        return super().image

    @functools.cached_property
    def cubin(self) -> bytes:
        return self._chosen.cubin(self.unit, self.options)

    @property
    def sites(self) -> Sites:
        return self._chosen.sites(self.unit)

    def check_image(self) -> None:
        _ = self.sites
        if not self.uses_nvshmem or installation.find_nvshmem():
            with contextlib.suppress(AssemblerTooOld):
                _ = self.cubin

    def portable(self, arch: str) -> Translation:
        if not (ptx := self._ptx_for(arch)):
            raise Unsupported(
                f"{self._holdings}, which only a GPU can run. The CPU backend and its checker "
                "take source or PTX."
            )
        if ptx.has_real_headers:
            raise Unsupported(
                f"{self.unit.main.name} has NVSHMEM's own code inlined, which only a GPU can run. "
                "The CPU backend and its checker take its CUDA C++ source."
            )
        return Translation(ptx.text, ptx.kernels, ptx.uses_nvshmem, ())

    def for_arch(self, arch: str) -> CompiledProgram:
        if self.options.arch_was_chosen or arch == self.arch:
            return self
        return self._with_options(dataclasses.replace(self.options, arch=arch))

    def _with_options(self, options: Options) -> CompiledProgram:
        return BinaryProgram(self.unit, options, self._given)

    @property
    def _pieces(self) -> Sequence[Piece]:
        return self._given

    @property
    def _holdings(self) -> str:
        return f"{self.unit.main.name} holds {listed(piece.label for piece in self._pieces)}"

    @functools.cached_property
    def _described(self) -> Piece:
        """The one that would run, or else one that at least has the same kernels."""
        return max(
            self._pieces,
            key=lambda p: (p.runs_on(self.arch), isinstance(p, Cubin), arch_number(p.arch)),
        )

    @property
    def _chosen(self) -> Piece:
        if self._described.runs_on(self.arch):
            return self._described
        raise Unsupported(
            f"{self._holdings}, which an {self.arch} GPU cannot run. Build it for {self.arch}."
        )

    def _ptx_for(self, arch: str) -> Ptx | None:
        texts = [piece for piece in self._given if isinstance(piece, Ptx)]
        return max(texts, key=lambda p: (p.runs_on(arch), arch_number(p.arch)), default=None)


class FileProgram(BinaryProgram):
    """A program from a PTX, cubin or fatbin file. It keeps the file's `data`, to be saved."""

    def __init__(self, unit: Unit, options: Options, pieces: Sequence[Piece], data: bytes) -> None:
        super().__init__(unit, options, pieces)
        self.data = data

    def for_own_arch(self) -> CompiledProgram:
        """This program for an architecture that it was built for.

        Where there is no GPU to suit, any that it was built for will do.
        """
        fits = self._described.runs_on(self.arch)
        return self if fits else self.for_arch(self._described.arch)

    def check_text(self) -> None:
        """The CPU backend's parser forgives much, so PTX is always shown to the assembler."""
        if isinstance(self._described, Ptx) and self._described.runs_on(self.arch):
            self.check_image()

    def _with_options(self, options: Options) -> CompiledProgram:
        return FileProgram(self.unit, options, self._given, self.data)


class TileProgram(FileProgram):
    """A program in Tile IR. Unless its cubin is given, it is assembled when a GPU needs it."""

    def portable(self, arch: str) -> Translation:
        raise Unsupported(f"{self._holdings}, which only a GPU can run, not the CPU backend")

    def check_text(self) -> None:
        pass

    def _with_options(self, options: Options) -> CompiledProgram:
        return TileProgram(self.unit, options, (), self.data)

    @property
    def _holdings(self) -> str:
        return f"{self.unit.main.name} holds Tile IR"

    @functools.cached_property
    def _pieces(self) -> Sequence[Piece]:
        return self._given or [Cubin(tile_ir.assemble(self.unit.main.name, self.data, self.arch))]


def read_binary(name: str, data: bytes, options: Options) -> FileProgram:
    """The program in a binary file.

    It goes by what the bytes are, whatever the name says.
    """
    if data.startswith(tile_ir.MAGIC):
        return TileProgram(Unit.of(SourceFile(name, "")), options, (), data)
    try:
        pieces = _pieces_in(data)
    except Damaged as problem:
        raise CompileError(f"cannot read {name}: {problem}") from None
    text = pieces[0].text if isinstance(pieces[0], Ptx) and len(pieces) == 1 else ""
    program = FileProgram(Unit.of(SourceFile(name, text)), options, pieces, data)
    program.check_text()
    if not program.kernels:
        raise CompileError(f"{name} has no kernel")
    return program


def _pieces_in(data: bytes) -> list[Piece]:
    if not data:
        raise Damaged("it is empty")
    parts = list(fatbin.contents(data)) if data.startswith(fatbin.MAGIC) else [data]
    if not parts:
        raise Damaged("the fatbin holds neither PTX nor a cubin")
    return [Cubin(part) if part.startswith(sections.MAGIC) else Ptx(part) for part in parts]
