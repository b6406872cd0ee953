"""PTX from a file."""

from __future__ import annotations

import dataclasses
import functools
import re

from ...errors import CompileError, Unsupported
from ..compiled import Format
from ..elf.damaged import Damaged
from ..frontend.options import Options
from ..frontend.signatures import Kernels, Signature
from ..frontend.source import decode, escaped_name, plain_text
from ..frontend.unit import Unit
from ..linking import link
from ..ptx import ptx_text
from ..ptx.scanner import FunctionHeader, ModuleText, scan, without_comments
from ..ptx.sites import Sites, with_sites
from ..toolchain import installation
from ..toolchain.architectures import arch_number
from .parameters import signature_of, users_kernels

_NOT_CODE = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_HEADER = re.compile(r"\s*\.version\s+(\d+)\.(\d+)\s+\.target\s+(sm_\d+[af]?)")
# PTX ISA 8.x came with CUDA 12 and 9.x with CUDA 13, each minor version no later than its own.
_CUDA_MAJOR_AHEAD = 4


class AssemblerTooOld(Unsupported):
    """PTX that is too new for the assembler. The driver or the CPU backend may still take it."""


def _as_ascii(match: re.Match[str]) -> str:
    """A comment or a file's name as the assembler takes it, which is in ASCII only."""
    text = match[0]
    if text.isascii():
        return text
    if text.startswith('"'):
        return f'"{escaped_name(text[1:-1])}"'
    return text.encode("ascii", errors="replace").decode()


def _uses_device_library(module: ModuleText) -> bool:
    """Whether it was built with NVSHMEM's own headers, whose internal names start nvshmemi_."""
    external = [header.name for header in module.headers if header.linkage == "extern"]
    return (
        any(name.startswith(("nvshmem_", "nvshmemx_")) for name in external)
        or any("nvshmemi_" in header.name for header in module.headers)
        or any("nvshmemi_" in declaration.text for declaration in module.declarations)
    )


class Ptx:
    """A PTX file's kernels and architecture. Raises Damaged if the bytes are not PTX."""

    def __init__(self, data: bytes) -> None:
        text = plain_text(str(decode(data) or ""))
        self.text = _NOT_CODE.sub(_as_ascii, text).rstrip("\0")
        # Checked first, so that a file of another kind is never scanned.
        if "\0" in self.text or not (header := _HEADER.match(without_comments(self.text))):
            raise Damaged("it is no cubin, fatbin or Tile IR, and PTX begins with .version")
        self.arch = header[3]
        self.label = f"PTX for {self.arch}"
        self._version = int(header[1]), int(header[2])
        self.has_real_headers = _uses_device_library(scan(self.text))
        self.uses_nvshmem = self.has_real_headers or bool(ptx_text.primitives(self.text))

    @functools.cached_property
    def kernels(self) -> Kernels:
        waiting = ptx_text.synchronising(self.text)
        return users_kernels(
            self._signature(function.header, function.header.name in waiting)
            for function in scan(self.text).functions
            if function.header.is_kernel
        )

    @property
    def format(self) -> Format:
        (major, minor), driver = self._version, installation.driver_version()
        is_too_new = driver and driver < (
            major + _CUDA_MAJOR_AHEAD,
            minor + 1 if major < 9 else minor,
        )
        return "cubin" if self.uses_nvshmem or is_too_new else "ptx"

    def runs_on(self, arch: str) -> bool:
        own, theirs = arch_number(self.arch), arch_number(arch)
        if self.arch.endswith("f"):
            return own <= theirs and own // 10 == theirs // 10
        return own == theirs if self.arch.endswith("a") else own <= theirs

    def sites(self, unit: Unit) -> Sites:
        return with_sites(self.text, unit.file_named)[1]

    def cubin(self, unit: Unit, options: Options) -> bytes:
        if self.arch.endswith(("a", "f")):
            options = dataclasses.replace(options, arch=self.arch)
        ptx, sites = with_sites(ptx_text.with_visible_kernels(self.text), unit.file_named)
        try:
            return link(ptx, self.uses_nvshmem, unit, options, sites)
        except CompileError as error:
            if "Unsupported .version" not in str(error):
                raise
            raise AssemblerTooOld(
                f"{unit.main.name} has PTX {self._version[0]}.{self._version[1]}, which is too new "
                "for the installed CUDA to assemble. Update that, or build it with an older one."
            ) from None

    def _signature(self, header: FunctionHeader, synchronises: bool) -> Signature:
        required = header.dimensions("reqntid")
        x, y, z, *_ = [*required, 1, 1, 1]
        return dataclasses.replace(
            signature_of(header.name, header.parameter_sizes),
            synchronises=synchronises,
            may_synchronise=self.has_real_headers,  # its waits are inlined
            block=(x, y, z) if required else None,
        )
