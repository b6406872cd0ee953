"""The structs and enums of `runtime/layout.h`, as ctypes and as numbers."""

from __future__ import annotations

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

RUNTIME_FOLDER = Path(__file__).parent / "runtime"

_HEADER = re.sub("//.*", "", (RUNTIME_FOLDER / "layout.h").read_text())
_FIELD = re.compile(r"(\w+) (\*?)(\w+)(?:\[(\w+)\])?;")
_SCALARS = {
    "char": ctypes.c_char,
    "int": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
}


def _enumerators() -> dict[str, int]:
    values = {}
    for body in re.findall(r"enum \w+ \{(.*?)\}", _HEADER, re.DOTALL):
        value = -1
        for name, given in re.findall(r"(\w+)(?: = (\w+))?", body):
            values[name] = value = int(given, 0) if given else value + 1
    return values


def _structs() -> dict[str, Any]:
    types: dict[str, Any] = dict(_SCALARS)
    for name, body in re.findall(r"^struct (\w+) \{(.*?)\}", _HEADER, re.DOTALL | re.MULTILINE):
        fields = []
        for c_type, is_pointer, field, length in _FIELD.findall(body):
            element = ctypes.c_uint64 if is_pointer else types[c_type]
            fields.append(
                (field, element * int(vars(C).get(length, length)) if length else element)
            )
        types[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
    return types


C = SimpleNamespace(**_enumerators())
STRUCTS = SimpleNamespace(**_structs())


def offset_of(path: str) -> int:
    """Where a field such as "Block.status" lies in its struct."""
    struct, field = path.split(".")
    return int(getattr(getattr(STRUCTS, struct), field).offset)


def size_of(struct: str) -> int:
    return ctypes.sizeof(getattr(STRUCTS, struct))


def slot_start(slot: int) -> int:
    return slot << int(C.SLOT_SHIFT)


def slot_base(slot: int) -> int:
    """The address of a slot's array. It is scattered, so that a wild index misses the others."""
    return slot_start(slot) + (1 << 34) + (slot * 2654435761 % (1 << 21) << 12)


def shared_window(number: int) -> int:
    """The address of a module's nth shared variable, in the shared state space."""
    return (number + 1) << int(C.WINDOW_SHIFT)
