"""ldmatrix, stmatrix and movmatrix, spelled out as shuffles and plain accesses.

Triton moves ordinary data between threads with them. Each matrix has 8 rows of 8 halves. Lane
8m + r names row r of matrix m, and lane l holds columns 2(l % 4) and 2(l % 4) + 1 of row l / 4.
With .trans it holds those rows of that column.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....compiler.ptx.literals import ADDRESS, split_commas
from ....compiler.ptx.parser import without_comments

_MOVE = re.compile(
    r"(?P<guard>@!?[%\w]+\s+)?\b(?P<verb>ld|st)matrix\.sync\.aligned"
    r"(?=[\w.:]*\.shared)(?P<modifiers>(?:\.(?:m8n8|x[124]|trans|shared(?:::cta)?))+)\.b16\s+"
    r"(?P<operands>[^;]+);"
)
_TRANSPOSE = re.compile(
    r"(?P<guard>@!?[%\w]+\s+)?\bmovmatrix\.sync\.aligned\.m8n8\.trans\.b16\s+(?P<operands>[^;]+);"
)
_WHOLE_WARP = "0xffffffff"


def without_matrix_moves(ptx: str) -> str:
    """The PTX with each of them expanded. Other variants are refused later."""
    if "matrix." not in ptx:
        return ptx
    return _TRANSPOSE.sub(_exchanged, _MOVE.sub(_expanded, without_comments(ptx)))


def _exchanged(move: re.Match[str]) -> str:
    """Lane l takes half l / 4 % 2 from lanes 8(l % 4) + l / 8 and the fourth after it."""
    result, source = split_commas(move["operands"])
    statements = [
        *_position(is_transposed=False),
        "shl.b32 mx_column, mx_column, 1",
        "shr.u32 mx_at, mx_at, 3",
        "add.u32 mx_at, mx_at, mx_column",
        f"shfl.sync.idx.b32 mx_own, {source}, mx_at, 31, {_WHOLE_WARP}",
        "add.u32 mx_at, mx_at, 4",
        f"shfl.sync.idx.b32 mx_at, {source}, mx_at, 31, {_WHOLE_WARP}",
        "and.b32 mx_row, mx_row, 1",
        "mad.lo.u32 mx_row, mx_row, 0x2222, 0x5410",
        f"prmt.b32 {result}, mx_own, mx_at, mx_row",
    ]
    return _scope(statements, move["guard"])


def _expanded(move: re.Match[str]) -> str:
    address, group = ADDRESS.search(move["operands"]), re.search(r"\{(.*)\}", move["operands"])
    if not (address and group):
        return move[0]
    is_transposed = ".trans" in move["modifiers"]
    statements = [f"add.u32 mx_own, {address[1]}, {address[2] or 0}", *_position(is_transposed)]
    access = _transposed if is_transposed else _straight
    for matrix, register in enumerate(split_commas(group[1])):
        statements += access(move["verb"], register, 8 * matrix)
    statements.append(f"bar.warp.sync {_WHOLE_WARP}")
    return _scope(statements, move["guard"])


def _scope(statements: list[str], guard: str | None) -> str:
    body = "".join(f"{guard or ''}{statement}; " for statement in statements)
    return f"{{ .reg .b32 mx_own, mx_row, mx_column, mx_at; .reg .b16 mx_0, mx_1; {body}}}"


def _position(is_transposed: bool) -> list[str]:
    """This lane's first row, and its column in bytes."""
    quad, member = ("mx_column", "mx_row") if is_transposed else ("mx_row", "mx_column")
    return [
        "mov.u32 mx_at, %laneid",
        f"shr.u32 {quad}, mx_at, 2",
        f"and.b32 {member}, mx_at, 3",
        f"shl.b32 {member}, {member}, 1",
        "shl.b32 mx_column, mx_column, 1",
    ]


def _straight(verb: str, register: str, first_lane: int) -> Iterator[str]:
    yield from _access(verb, "b32", register, first_lane)


def _transposed(verb: str, register: str, first_lane: int) -> Iterator[str]:
    if verb == "st":
        yield f"mov.b32 {{mx_0, mx_1}}, {register}"
    for half in range(2):
        yield from _access(verb, "b16", f"mx_{half}", first_lane + half)
    if verb == "ld":
        yield f"mov.b32 {register}, {{mx_0, mx_1}}"


def _access(verb: str, width: str, register: str, first_lane: int) -> Iterator[str]:
    yield f"add.u32 mx_at, mx_row, {first_lane}"
    yield f"shfl.sync.idx.b32 mx_at, mx_own, mx_at, 31, {_WHOLE_WARP}"
    yield "add.u32 mx_at, mx_at, mx_column"
    operands = f"{register}, [mx_at]" if verb == "ld" else f"[mx_at], {register}"
    yield f"{verb}.shared.{width} {operands}"
