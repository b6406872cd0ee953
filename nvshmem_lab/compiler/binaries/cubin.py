"""A cubin from a file, linked or relocatable."""

from __future__ import annotations

import dataclasses
import functools
import io
import re
import struct

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from ...errors import Unsupported
from ..compiled import Format
from ..elf.damaged import Damaged
from ..elf.sections import records, sm_number, symbol_table
from ..frontend.options import Options
from ..frontend.signatures import Kernels, Signature
from ..frontend.unit import Unit
from ..linking import link_object
from ..ptx.site_table import read_site_table
from ..ptx.sites import SETUP, Sites
from ..toolchain.architectures import arch_number
from .parameters import signature_of, users_kernels
from .tile_signatures import tile_signature

_IS_KERNEL = 0x10  # in a symbol's st_other
_EIATTR_REQNTID, _EIATTR_KPARAM_INFO, _EIATTR_KPARAM_INFO_V2 = 0x10, 0x17, 0x45
_PARAMETER = struct.Struct("<4xH2xI")  # its position, and a word that holds its size
_TILE_MARK = "___NV_TILE_LAUNCH_META_DATA___"
_NVSHMEM = re.compile(r"nvshmemi_|^(_Z\d+)?nvshmemx?_")
_UNREADABLE = (ELFError, struct.error, ValueError, LookupError, OverflowError, AssertionError)


class Cubin:
    """A cubin's kernels and architecture. Raises Damaged if the bytes cannot be read."""

    format: Format = "cubin"

    def __init__(self, data: bytes) -> None:
        self.data = data
        try:
            self._read(ELFFile(io.BytesIO(data)))
        except _UNREADABLE as error:
            raise Damaged(f"the cubin is cut short or damaged ({error})") from None
        self.label = f"a cubin for {self.arch}"

    @functools.cached_property
    def kernels(self) -> Kernels:
        if _TILE_MARK in self._names:
            return users_kernels(map(tile_signature, self.signatures))
        return users_kernels(self.signatures)

    def runs_on(self, arch: str) -> bool:
        own, theirs = arch_number(self.arch), arch_number(arch)
        return own <= theirs and own // 10 == theirs // 10

    def sites(self, unit: Unit) -> Sites:
        if SETUP not in self._names:
            return Sites()
        if sites := read_site_table(self.data):
            return sites
        raise Unsupported(
            f"{unit.main.name} is a quick build by another release of nvshmem_lab, or was cut "
            "short. Use program.save(), or the cubin of build='full'."
        )

    def cubin(self, unit: Unit, options: Options) -> bytes:
        if self._is_relocatable:
            return link_object(self.data, self.uses_nvshmem, unit, self.arch)
        return self.data

    def _read(self, elf: ELFFile) -> None:
        if elf["e_machine"] != "EM_CUDA":
            raise Damaged(f"it is an ELF file for {elf['e_machine']}, not for an NVIDIA GPU")
        self._require_whole(elf)
        self.arch = f"sm_{sm_number(elf)}"
        self._is_relocatable = elf["e_type"] == "ET_REL"
        table = symbol_table(elf)
        symbols = list(table.iter_symbols())
        others = table.data()[5 :: table["sh_entsize"]]  # pyelftools drops NVIDIA's bits of these
        kernels = [
            symbol.name
            for symbol, other in zip(symbols, others, strict=True)
            if other & _IS_KERNEL and symbol["st_info"]["type"] == "STT_FUNC"
        ]
        self._names = {symbol.name for symbol in symbols}
        missing = [symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"]
        self.uses_nvshmem = "nvshmemi_device_state_d" in self._names or any(
            map(_NVSHMEM.search, missing)
        )
        self.signatures = [_signature(elf, symbol) for symbol in kernels]

    def _require_whole(self, elf: ELFFile) -> None:
        """The driver is not told an image's length, and would read on."""
        ends = [elf[f"e_{t}off"] + elf[f"e_{t}num"] * elf[f"e_{t}entsize"] for t in ("ph", "sh")]
        ends += [
            section["sh_offset"] + section["sh_size"]
            for section in elf.iter_sections()
            if section.name.startswith((".text", ".symtab", ".nv.info", ".nv.constant"))
        ]
        if max(ends) > len(self.data):
            raise ELFError(f"it has {len(self.data)} bytes of {max(ends)}")


def _signature(elf: ELFFile, symbol: str) -> Signature:
    info = elf.get_section_by_name(f".nv.info.{symbol}")
    if info is None:
        raise ELFError(f"it does not describe the kernel {symbol}")
    sizes, block = {}, None
    for attribute, payload in records(info.data()):
        if attribute in (_EIATTR_KPARAM_INFO, _EIATTR_KPARAM_INFO_V2):
            position, word = _PARAMETER.unpack(payload)
            sizes[position] = word >> 18 if attribute == _EIATTR_KPARAM_INFO else word & 0xFFFF
        elif attribute == _EIATTR_REQNTID:
            block = struct.unpack("<3I", payload)
    signature = signature_of(symbol, [sizes[position] for position in range(len(sizes))])
    # Machine code does not show whether it waits for other blocks.
    return dataclasses.replace(signature, may_synchronise=True, block=block)
