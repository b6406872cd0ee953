"""The types of a source's kernel parameters and variables, from the DWARF of a debug build."""

from __future__ import annotations

import functools
import inspect
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..ptx.variables import variable_name
from .c_types import (
    ArrayType,
    CType,
    Member,
    PointerType,
    ScalarType,
    StructType,
    library_type,
    plain_bytes,
)

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_SECTION = re.compile(r"\.section\s+\.(debug_info|debug_abbrev)\s*\{([^}]*)\}")
_DATA = re.compile(r"\.b(8|16|32|64)[ \t]+([^\n/]+)")
_ALIASES = {
    f"DW_TAG_{kind}" for kind in ("typedef", "const_type", "volatile_type", "restrict_type")
}
_RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"}
# NumPy's letter for each DW_ATE encoding.
_KINDS = {2: "b", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u", 16: "u"}
# The front end turns a base class into a member, and pads with members of its own.
_BASE_CLASS, _PADDING = "__b_", ("__dummy", "__nv_no_debug_dummy")


class VariableType(NamedTuple):
    """The C++ type of a `__device__` or `__constant__` variable."""

    type: CType
    is_const: bool


class DebugInfo:
    """The types in a debug build: of kernels by symbol, and of variables by source name."""

    def __init__(self, sections: str) -> None:
        self._structs: dict[int, StructType] = {}
        self._kernels: dict[str, DIE] = {}
        self._variables: dict[str, DIE] = {}
        for entry in _entries(sections):
            symbol = _text(entry, "MIPS_linkage_name") or _text(entry, "linkage_name")
            if entry.tag == "DW_TAG_subprogram":
                self._kernels[symbol] = entry
            elif entry.tag == "DW_TAG_variable" and (name := variable_name(symbol)):
                self._variables[name] = entry

    def parameters(self, symbol: str) -> list[CType | None]:
        children = self._kernels[symbol].iter_children() if symbol in self._kernels else ()
        return [self._type_of(each) for each in children if each.tag == "DW_TAG_formal_parameter"]

    def variable(self, name: str) -> VariableType | None:
        entry = self._variables.get(name)
        c_type = self._type_of(entry) if entry else None
        return VariableType(c_type, _is_const(entry)) if c_type else None

    def _type_of(self, user: DIE) -> CType | None:
        entry = _type_entry(user)
        if entry is None or "DW_AT_declaration" in entry.attributes:
            return None
        if entry.tag in _ALIASES:
            return self._type_of(entry)
        if entry.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type"):
            return PointerType(self._type_of(entry), entry.tag == "DW_TAG_reference_type")
        if entry.tag == "DW_TAG_array_type":
            return self._array(entry)
        if not (size := _number(entry, "byte_size")):
            return None
        if entry.tag in _RECORDS:
            return _known_class(entry, size) or self._struct(entry, size)
        if entry.tag == "DW_TAG_enumeration_type" and size <= 8:
            return _enum(entry, size)
        kind = _KINDS.get(_number(entry, "encoding"))
        return ScalarType(np.dtype(f"{kind}{size}")) if kind and size <= 8 else plain_bytes(size)

    def _array(self, entry: DIE) -> CType | None:
        c_type = self._type_of(entry)
        for axis in reversed(list(entry.iter_children())):
            c_type = ArrayType(c_type, max(0, _signed(_number(axis, "count")))) if c_type else None
        return c_type

    def _struct(self, entry: DIE, size: int) -> StructType:
        if entry.offset not in self._structs:
            # Listed before its members are read, since they may point to it.
            struct = StructType(_text(entry, "name"), size, entry.tag == "DW_TAG_union_type")
            self._structs[entry.offset] = struct
            struct.members += self._members(entry, struct.is_union)
        return self._structs[entry.offset]

    def _members(self, struct: DIE, is_union: bool) -> Iterator[Member]:
        bit_fields_end = 0
        for entry in struct.iter_children():
            name, c_type = _text(entry, "name"), self._type_of(entry)
            if entry.tag != "DW_TAG_member" or c_type is None or name.startswith(_PADDING):
                continue
            member = Member("" if name.startswith(_BASE_CLASS) else name, c_type, _offset(entry))
            if bits := _bit_field(entry, c_type, 0 if is_union else bit_fields_end):
                bit_fields_end = bits.stop
                offset, first = divmod(bits.start, 8)
                width = min(len(bits), 8 * c_type.size)
                member = Member(name, c_type, offset, range(first, first + width))
            if name or isinstance(c_type, StructType):  # any other is padding
                yield member


read_debug_info = functools.lru_cache(8)(DebugInfo)


def debug_sections(ptx: str) -> str:
    """The part of a debug build's PTX that describes types."""
    return "\n".join(section[0] for section in _SECTION.finditer(ptx))


def _entries(sections: str) -> list[DIE]:
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    if not sections:
        return []
    given: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    given["config"] = DwarfConfig(True, "x64", 8)
    for name, text in _SECTION.findall(sections):
        data = _assembled(text)
        given[f"{name}_sec"] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
    return [entry for unit in DWARFInfo(**given).iter_CUs() for entry in unit.iter_DIEs()]


def _assembled(text: str) -> bytes:
    """The bytes that a debug section's directives stand for.

    Addresses and offsets into other sections are left at 0.
    """
    data = bytearray()
    for bits, items in _DATA.findall(text):
        for item in items.split(","):
            value = int(item) if item.strip().lstrip("-").isdecimal() else 0
            data += (value % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
    return bytes(data)


def _offset(member: DIE) -> int:
    from elftools.dwarf.dwarf_expr import DWARFExprParser

    location = member.attributes.get("DW_AT_data_member_location")
    if location is None:
        return 0
    return int(DWARFExprParser(member.cu.structs).parse_expr(location.value)[0].args[0])


def _bit_field(member: DIE, c_type: CType, taken: int) -> range | None:
    """A member's bits in its struct, if it is a bit-field. Earlier ones end at bit `taken`."""
    start = 8 * _offset(member)
    if "DW_AT_bit_size" in member.attributes:
        # DWARF 2 counts from the top of the storage unit, which a packed field can reach past.
        end = start + 8 * _number(member, "byte_size") - _signed(_number(member, "bit_offset"))
        return range(end - _number(member, "bit_size"), end)
    # One as wide as its type is described as a plain member, even where it starts inside a byte.
    if isinstance(c_type, ScalarType) and start < taken:
        return range(taken, taken + 8 * c_type.size)
    return None


def _known_class(entry: DIE, size: int) -> CType | None:
    known = library_type(_text(entry, "name"))
    return known if known and known.size == size else None


def _enum(entry: DIE, size: int) -> ScalarType:
    """The underlying type is not recorded. This one gives every enumerator its value."""
    values = [_signed(_number(each, "const_value")) for each in entry.iter_children()]
    is_signed = max(values, default=0) < 1 << (8 * size - 1)
    return ScalarType(np.dtype(f"{'i' if is_signed else 'u'}{size}"), is_enum=True)


def _is_const(user: DIE | None) -> bool:
    entry = _type_entry(user) if user else None
    if entry is None or entry.tag not in {*_ALIASES, "DW_TAG_array_type"}:
        return False
    return entry.tag == "DW_TAG_const_type" or _is_const(entry)


def _type_entry(user: DIE) -> DIE | None:
    return user.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in user.attributes else None


def _text(entry: DIE, name: str) -> str:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return str(attribute.value.decode(errors="replace")) if attribute else ""


def _number(entry: DIE, name: str) -> int:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return int(attribute.value) if attribute else 0


def _signed(value: int) -> int:
    return value - (1 << 64) if value >= 1 << 63 else value
