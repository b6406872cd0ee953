"""A parsed PTX module. Names are unique within a function, whatever scope declared them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...support.places import Place

_TYPE = re.compile(r"pred|(?:[bsuf]|bf|tf)(\d+)(?:x(\d))?|e\dm\d(?:x(\d))?")


def is_type(modifier: str) -> bool:
    return bool(_TYPE.fullmatch(modifier))


@functools.cache
def bits_of(ptx_type: str) -> int:
    match = _TYPE.fullmatch(ptx_type)
    if not match:
        raise ValueError(f".{ptx_type} is not a type")
    return 1 if ptx_type == "pred" else int(match[1] or 8) * int(match[2] or match[3] or 1)


@dataclass(frozen=True, slots=True)
class Register:
    """A register, with the type that it was declared with."""

    name: str
    type: str


@dataclass(frozen=True, slots=True)
class Constant:
    """An integer or a decimal float."""

    value: int | float


@dataclass(frozen=True, slots=True)
class FloatBits:
    """A literal such as 0f3F800000."""

    bits: int
    width: int


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable, a function, a label or a special register. `_` discards a result."""

    name: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Address:
    """A memory operand, [base + offset]."""

    base: Register | Symbol | Constant
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Negated:
    """A negated predicate, !p."""

    predicate: Register


@dataclass(frozen=True, slots=True)
class OperandGroup:
    """A vector {a, b}, a pair a|b, or a call's list (a, b)."""

    items: tuple[Operand, ...]


Operand = Register | Constant | FloatBits | Symbol | Address | Negated | OperandGroup

CARRY = Register("%carry", "pred")


@dataclass(slots=True, eq=False)
class Instruction:
    """An instruction. `place` is the nearest line of the user's own files, if it has one."""

    name: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Register | Negated | None = None
    place: Place | None = None

    @property
    def opcode(self) -> str:
        return ".".join((self.name, *self.modifiers))


class Label(NamedTuple):
    """The target of a branch."""

    name: str


@dataclass(eq=False)
class PtxVariable:
    """A variable or a parameter, in any state space.

    `pointers` are the addresses in the initial value, each with its position in bytes.

    An entry's mask, if it is not 0, picks the one byte of the address that goes there.
    """

    name: str
    space: str
    size: int
    alignment: int
    is_extern: bool = False
    data: bytes = b""
    pointers: list[tuple[int, Symbol, int]] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    """A kernel or a device function.

    `body` is None for a declaration. `label_lists` are the tables of indirect branches.
    """

    name: str
    is_kernel: bool
    results: list[PtxVariable]
    parameters: list[PtxVariable]
    body: list[Instruction | Label] | None = None
    variables: dict[str, PtxVariable] = field(default_factory=dict)
    label_lists: dict[str, list[str]] = field(default_factory=dict)
    max_threads: int = 1024
    cluster: tuple[int, int, int] = (1, 1, 1)

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (statement for statement in self.body or () if isinstance(statement, Instruction))


@dataclass
class PtxModule:
    """A module's functions and variables, by name."""

    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, PtxVariable] = field(default_factory=dict)


def leaves(operand: Operand) -> Iterator[Operand]:
    """The registers, symbols and constants in an operand."""
    if isinstance(operand, OperandGroup):
        for item in operand.items:
            yield from leaves(item)
    elif isinstance(operand, Address):
        yield operand.base
    else:
        yield operand.predicate if isinstance(operand, Negated) else operand
