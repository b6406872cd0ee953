"""Reads the header, symbols and attributes of a cubin."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

MAGIC = b"\x7fELF"

# A record of .nv.info is a format, an attribute and 16 bits. In one format, those are the length
# of a payload.
_RECORD = struct.Struct("<BBH")
_HAS_PAYLOAD = 0x04


def sm_number(elf: ELFFile) -> int:
    """The architecture that a cubin is for: 90 for sm_90."""
    shift = 8 if elf["e_ident"]["EI_ABIVERSION"] >= 8 else 0
    return int(elf["e_flags"] >> shift & 0xFF)


def records(info: bytes) -> Iterator[tuple[int, bytes]]:
    """The attribute and payload of each record of a .nv.info section that has one."""
    stream = io.BytesIO(info)
    while head := stream.read(_RECORD.size):
        form, attribute, length = _RECORD.unpack(head)
        if form == _HAS_PAYLOAD:
            yield attribute, stream.read(length)


def symbol_table(elf: ELFFile) -> SymbolTableSection:
    table = elf.get_section_by_name(".symtab")
    if not isinstance(table, SymbolTableSection):
        raise ELFError("it has no symbol table")
    return table
