"""Variables and their initial values."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from .literals import bits_in, literal, split_commas
from .syntax import PtxVariable, Symbol, bits_of, is_type

NAME = r"[A-Za-z_$%][\w$]*"
SPACES = ("global", "const", "shared", "local", "param")

_DIRECTIVES = re.compile(r"(?:\s*\.(?:align\s+\d+|attribute\([^)]*\)|[\w:]+))*")
_DECLARATOR = re.compile(rf"({NAME})\s*((?:\[\d*\])*)\s*(?:=\s*(.*))?", re.DOTALL)
_POINTER = re.compile(rf"(?:(0x\w+)\()?(?:generic\()?({NAME})\)?\s*(?:\+\s*(-?\d+))?\)?")


class Declarator(NamedTuple):
    """A variable whose initial value is still text, since a large table is slow to parse."""

    variable: PtxVariable
    ptx_type: str
    initialiser: str


def split_declaration(text: str) -> tuple[list[str], list[str]]:
    """The directives of a declaration, without their dots, and what it declares."""
    head = _DIRECTIVES.match(text)
    assert head
    directives, declared = re.findall(r"[\w:]+", head[0]), text[head.end() :].strip()
    name, _, value = declared.partition("=")
    is_one_table = value.endswith("}") and "=" not in value and "," not in name
    return directives, [declared] if is_one_table else split_commas(declared)


def variables(text: str) -> list[PtxVariable]:
    """The variables of a declaration, with their initial values. It raises as `declarators`."""
    found = declarators(text)
    for variable, ptx_type, initialiser in found:
        if initialiser:
            _initialise(variable, initialiser, ptx_type)
    return [each.variable for each in found]


def declarators(text: str) -> list[Declarator]:
    """What a declaration declares. Raises ValueError for a texture or other opaque object."""
    directives, declared = split_declaration(text)
    ptx_type = next(filter(is_type, directives), "")
    lanes = next((int(word[1:]) for word in directives if re.fullmatch(r"v\d", word)), 1)
    element = bits_of(ptx_type) // 8
    # After .ptr, an alignment describes what a parameter points to.
    own = directives[: directives.index("ptr")] if "ptr" in directives else directives
    alignment = int([*own, ""][own.index("align") + 1]) if "align" in own else element * lanes
    space = next((word for word in directives if word in SPACES), "")
    found = []
    for declarator in declared:
        if not space or not (match := _DECLARATOR.fullmatch(declarator)):
            raise ValueError(text)
        length = math.prod(int(size or 0) for size in re.findall(r"\[(\d*)\]", match[2]))
        variable = PtxVariable(
            match[1], space, element * lanes * length, alignment, "extern" in own
        )
        found.append(Declarator(variable, ptx_type, match[3] or ""))
    return found


def _initialise(variable: PtxVariable, text: str, ptx_type: str) -> None:
    size, data = bits_of(ptx_type) // 8, bytearray()
    for item in re.sub(r"[{}]", "", text).split(","):
        if (value := literal(item.strip())) is not None:
            if (bits := bits_in(value, ptx_type)) >> 8 * size:  # a float in too narrow a type
                raise ValueError(item)
            data += bits.to_bytes(size, "little")
        elif pointer := _POINTER.fullmatch(item.strip()):
            target = Symbol(pointer[2], int(pointer[3] or 0))
            variable.pointers.append((len(data), target, int(pointer[1] or "0", 16)))
            data += bytes(size)
        else:
            raise ValueError(item)
    variable.data = bytes(data)
    variable.size = max(variable.size, len(data))
