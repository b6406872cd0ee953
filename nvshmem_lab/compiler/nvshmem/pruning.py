"""Drops the variables that an object defines and never uses.

NVRTC emits every constant of libcu++, some 700. The linker keeps them, and the driver takes
milliseconds over them each time that it loads or unloads a module.
"""

from __future__ import annotations

import io

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from ..elf.sections import symbol_table

# From sm_100 on, the linker works from a second table, whose relocations we cannot read.
_SECOND_TABLE = ".nv.merc.symtab"


def without_unused_variables(cubin: bytes) -> bytes:
    """The cubin with their symbols blanked, so that the other symbols keep their numbers."""
    elf = ELFFile(io.BytesIO(cubin))
    sections = list(elf.iter_sections())
    if any(section.name == _SECOND_TABLE for section in sections):
        return cubin
    storage = {n for n, section in enumerate(sections) if section.name.startswith(".nv.global")}
    used = {
        relocation["r_info_sym"]
        for section in sections
        if isinstance(section, RelocationSection)
        for relocation in section.iter_relocations()
    }
    table, pruned = symbol_table(elf), bytearray(cubin)
    size = table["sh_entsize"]
    for number, symbol in enumerate(table.iter_symbols()):
        is_weak = symbol["st_info"]["bind"] == "STB_WEAK"  # so whoever else needs it has its own
        if is_weak and symbol["st_shndx"] in storage and number not in used:
            start = table["sh_offset"] + number * size
            pruned[start : start + size] = bytes(size)
    return bytes(pruned)
