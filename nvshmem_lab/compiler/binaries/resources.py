"""What a kernel takes of a GPU, read from its cubin."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ...errors import ArgumentError, UnknownName
from ..elf.sections import records, symbol_table

_PAYLOAD = struct.Struct("<II")  # a symbol's index and a value
_EIATTR_MIN_STACK_SIZE, _EIATTR_REGCOUNT = 0x12, 0x2F
_UNBOUNDED = 0xFFFFFFFF
# From sm_90 on, a kernel's shared section begins with the system's part, and this symbol says so.
_RESERVATION, _RESERVED_BYTES = ".nv.reservedSmem.offset0", 1024


class Resources(NamedTuple):
    """The needs of a kernel together with the functions that it calls."""

    registers: int
    """For each thread."""
    shared_bytes: int
    """For each block, not counting what a launch asks for."""
    local_bytes: int | None
    """Each thread's stack, spills included. None where recursion leaves it unknown."""


def resources(cubin: bytes, symbol: str) -> Resources:
    """The resources of the kernel with this mangled name. It needs no GPU."""
    try:
        elf = ELFFile(io.BytesIO(cubin))
        attributes = dict(_attributes(elf, symbol))
    except ELFError as error:
        raise ArgumentError(f"expected a cubin, and this is none: {error}") from None
    if _EIATTR_MIN_STACK_SIZE not in attributes:  # which a __device__ function lacks
        raise UnknownName(f"the cubin has no kernel with the symbol {symbol!r}")
    stack = attributes[_EIATTR_MIN_STACK_SIZE]
    return Resources(
        registers=attributes[_EIATTR_REGCOUNT],
        shared_bytes=_shared_bytes(elf, symbol),
        local_bytes=None if stack == _UNBOUNDED else stack,
    )


def _shared_bytes(elf: ELFFile, symbol: str) -> int:
    section = elf.get_section_by_name(f".nv.shared.{symbol}")
    reserved = _RESERVED_BYTES if symbol_table(elf).get_symbol_by_name(_RESERVATION) else 0
    return max(int(section["sh_size"]) - reserved, 0) if section else 0


def _attributes(elf: ELFFile, symbol: str) -> Iterator[tuple[int, int]]:
    symbols, info = symbol_table(elf), elf.get_section_by_name(".nv.info")
    for attribute, payload in records(info.data() if info else b""):
        if attribute in (_EIATTR_MIN_STACK_SIZE, _EIATTR_REGCOUNT):
            index, value = _PAYLOAD.unpack(payload)
            if symbols.get_symbol(index).name == symbol:
                yield attribute, value
