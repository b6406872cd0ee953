"""multimem, spelled out as a loop over the team's PEs with an ordinary access for each.

The loop gets each PE's address from `multimem.member`, an instruction of our own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ....compiler.ptx.literals import ADDRESS, split_commas
from ....compiler.ptx.parser import without_comments
from ....compiler.ptx.syntax import bits_of, is_type

_INSTRUCTION = re.compile(
    r"(?:@(?P<negation>!?)(?P<guard>[%\w]+)\s+)?\bmultimem\.(?P<verb>ld_reduce|st|red)"
    r"(?P<modifiers>[\w.:]+)\s+(?P<operands>[^;]+);"
)
_SEMANTICS = ("relaxed", "acquire", "release")
_SCOPES = ("cta", "cluster", "gpu", "sys")
_OPERATIONS = ("add", "min", "max", "and", "or", "xor")
_OTHERS = ("weak", "global", "v2", "v4", "v8", "acc::f32")


class _Access(NamedTuple):
    """What one instruction does at each PE. `ordering` is as in ".relaxed.sys", or empty."""

    ordering: str
    operation: str
    type: str
    registers: list[str]
    sums_in_f32: bool

    @property
    def width(self) -> int:
        return bits_of(self.type)

    def places(self) -> Iterator[tuple[str, str]]:
        for lane, register in enumerate(self.registers):
            yield f"[mm_at + {lane * self.width // 8}]", register


def without_multimem(ptx: str) -> str:
    """Variants that Hopper lacks are left as they are, and refused later."""
    return _INSTRUCTION.sub(_expanded, without_comments(ptx)) if "multimem." in ptx else ptx


def _expanded(found: re.Match[str]) -> str:
    *modifiers, ptx_type = found["modifiers"].split(".")[1:]
    address = ADDRESS.search(found["operands"])
    is_known = {*_SEMANTICS, *_SCOPES, *_OPERATIONS, *_OTHERS}.issuperset(modifiers)
    if not (address and is_known and is_type(ptx_type)) or ptx_type[0] == "e":
        return found[0]

    def pick(choices: tuple[str, ...], default: str = "") -> str:
        return next((each for each in modifiers if each in choices), default)

    semantics = pick(_SEMANTICS, "relaxed" if found["verb"] == "red" else "")
    access = _Access(
        ordering=f".{semantics}.{pick(_SCOPES, 'sys')}" if semantics else "",
        operation=pick(_OPERATIONS),
        type=ptx_type,
        registers=split_commas(found["operands"].replace(address[0], "").strip(" ,\t\n{}")),
        sums_in_f32="acc::f32" in modifiers,
    )
    before, each_pe, after = _load(access) if found["verb"] == "ld_reduce" else _write(access)
    skip = f"@{'' if found['negation'] else '!'}{found['guard']} bra mm_end"
    statements = [
        ".reg .b64 mm_base, mm_at",
        ".reg .b32 mm_rank",
        ".reg .pred mm_more, mm_later",
        *before,
        *([skip] if found["guard"] else []),
        f"add.u64 mm_base, {address[1]}, {address[2] or 0}",
        "mov.u32 mm_rank, 0",
        "mm_next: multimem.member mm_at|mm_more, mm_base, mm_rank",
        "setp.ne.u32 mm_later, mm_rank, 0",
        *each_pe,
        "add.u32 mm_rank, mm_rank, 1",
        "@mm_more bra mm_next",
        *after,
    ]
    return f"{{ {'; '.join(statements)}; mm_end: }}"


def _write(access: _Access) -> tuple[list[str], list[str], list[str]]:
    opcode = f"st{access.ordering}.global.b{access.width}"
    if access.operation:
        exact = ".noftz" if "f16" in access.type else ""
        opcode = f"red{access.ordering}.global.{access.operation}{exact}.{access.type}"
    return [], [f"{opcode} {place}, {register}" for place, register in access.places()], []


def _load(access: _Access) -> tuple[list[str], list[str], list[str]]:
    """Its declarations, what it does at each PE, and what it does at the end."""
    element = access.type.removesuffix("x2")
    parts, total = access.width // bits_of(element), "f32" if access.sums_in_f32 else element
    before = [f".reg .b{access.width} mm_word", f".reg .b{bits_of(total)} mm_term"]
    before.append(f".reg .b{bits_of(element)} mm_part<{parts}>")
    before.append(f".reg .b{bits_of(total)} mm_total<{parts * len(access.registers)}>")
    whole = "{mm_part0, mm_part1}" if parts == 2 else "mm_part0"
    move = f"mov.b{bits_of(total)}"
    widen = f"cvt.f32.{element}" if access.sums_in_f32 else move
    narrow = f"cvt.rn.{element}.f32" if access.sums_in_f32 else move
    each_pe, after = [], []
    for lane, (place, register) in enumerate(access.places()):
        each_pe.append(f"ld{access.ordering}.global.b{access.width} mm_word, {place}")
        each_pe.append(f"mov.b{access.width} {whole}, mm_word")
        for part in range(parts):
            own = f"mm_total{lane * parts + part}"
            each_pe.append(f"{widen} mm_term, mm_part{part}")
            each_pe.append(f"@mm_later {access.operation}.{total} mm_term, {own}, mm_term")
            each_pe.append(f"{move} {own}, mm_term")
            after.append(f"{narrow} mm_part{part}, {own}")
        after.append(f"mov.b{access.width} {register}, {whole}")
    return before, each_pe, after
