"""Splits PTX into statements and functions, each with its span in the text.

All code that reads or rewrites PTX starts here. `parser` goes on to parse every operand. Other
readers use `scan`, which skips a function's body until its statements are asked for.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .declarations import NAME, declarators
from .literals import split_commas

FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*?)"', re.MULTILINE)

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STATEMENT = re.compile(
    rf"""\s*(?: (?P<loc>\.loc\b[^\n]*)
              | (?P<version>\.version\b\s*\d*(?:\.\d+)?)
              | (?P<target>\.target\b\s*\w*(?:\s*,\s*\w+)*)
              | (?P<address_size>\.address_size\b\s*\d*)
              | \.file\b[^\n]* | \.section[^}}]*\}} | ; | \Z
              | (?P<open>\{{) | (?P<close>\}})
              | (?P<label>{NAME})\s*:(?!:)
              | (?P<function>(?:\.(?:visible|weak|extern)\s+)?\.(?:entry|func)\b[^{{;]*[{{;])
              | (?P<declaration>\.[^;]*);
              | (?P<instruction>[^;]+); )""",
    re.VERBOSE,
)
_HEADER = re.compile(
    rf"""(?:\.(?P<linkage>visible|weak|extern)\s+)? (?P<kind>\.entry|\.func) \s*
         (?:\((?P<results>[^)]*)\))? \s* (?P<name>{NAME}) \s*
         (?:\((?P<parameters>[^)]*)\))? (?P<tuning>.*)""",
    re.DOTALL | re.VERBOSE,
)
_INSTRUCTION = re.compile(rf"(?:@\s*(!?\s*{NAME})\s+)?([\w.:]*)(.*)", re.DOTALL)
_CALL_OPERANDS = re.compile(rf"\s*(?:\([^)]*\)[\s,]*)?({NAME})[\s,]*(?:\(([^)]*)\))?")
# A kernel's header ends the body before it even if inline PTX left a brace open.
_BODY_MARK = re.compile(r'[{}]|"[^"\n]*"|\n(?=(?:\.visible |\.weak )?\.entry\b)')


class Statement(NamedTuple):
    """One statement. `kind` names a group of `_STATEMENT`.

    `text` begins at `start`. It lacks a closing semicolon or colon, which `end` includes.
    """

    kind: str
    text: str
    start: int
    end: int


class InstructionText(NamedTuple):
    """An instruction's parts, as they are written."""

    guard: str
    opcode: str
    operands: str


class ParenthesisedList(NamedTuple):
    """A list of parameters or arguments. `end` is where its closing parenthesis is."""

    items: list[str]
    end: int


class CallText(NamedTuple):
    """A call instruction's callee and arguments."""

    callee: str
    arguments: ParenthesisedList | None


class FunctionHeader(NamedTuple):
    """A function's header. `tuning` is the directives after its parameters, such as .maxntid."""

    name: str
    is_kernel: bool
    linkage: str
    results: list[str]
    parameters: ParenthesisedList | None
    tuning: str
    linkage_span: tuple[int, int]

    @property
    def parameter_sizes(self) -> list[int]:
        sizes = []
        for parameter in self.parameters.items if self.parameters else ():
            with contextlib.suppress(ValueError):  # a texture has no size
                sizes += [each.variable.size for each in declarators(parameter)]
        return sizes

    def dimensions(self, *directives: str) -> list[int]:
        """The numbers after the first of these directives, such as "reqntid", that it has."""
        found = re.search(rf"\.(?:{'|'.join(directives)})\s+([\d,\s]+)", self.tuning)
        return [int(size) for size in re.findall(r"\d+", found[1])] if found else []


@dataclass(frozen=True, eq=False)
class FunctionText:
    """A function's definition. Its body runs from `start`, just inside the brace, to `end`."""

    header: FunctionHeader
    code: str
    start: int
    end: int

    def statements(self) -> Iterator[Statement]:
        return statements(self.code, self.start, self.end)

    @functools.cached_property
    def identifiers(self) -> frozenset[str]:
        """The names and keywords in the body."""
        return frozenset(re.findall(NAME, self.code[self.start : self.end]))


class ModuleText(NamedTuple):
    """The top level of some PTX.

    `directives` has its .version, .target and .address_size, by kind. `headers` has those of both
    declared and defined functions.
    """

    directives: dict[str, Statement]
    declarations: list[Statement]
    headers: list[FunctionHeader]
    functions: list[FunctionText]


class Edit(NamedTuple):
    """Text that replaces a span of PTX."""

    start: int
    end: int
    text: str

    @classmethod
    def insertion(cls, position: int, text: str) -> Edit:
        return cls(position, position, text)


def without_comments(ptx: str) -> str:
    """The PTX with spaces for its comments, so that a span means the same in both."""
    return _COMMENT.sub(lambda match: match[1] or " " * len(match[0]), ptx)


def statements(code: str, start: int = 0, end: int | None = None) -> Iterator[Statement]:
    """The statements in a span of PTX that has no comments."""
    for match in _STATEMENT.finditer(code, start, len(code) if end is None else end):
        if kind := match.lastgroup:
            yield Statement(kind, match[kind], match.start(kind), match.end())


@functools.lru_cache(4)  # one compile asks several questions of the same text
def scan(ptx: str) -> ModuleText:
    """The top level of some PTX. The result is shared, and must not be changed."""
    code, module, position = without_comments(ptx), ModuleText({}, [], [], []), 0
    while statement := next(statements(code, position), None):
        position = statement.end
        if statement.kind == "declaration":
            module.declarations.append(statement)
        elif statement.kind in ("version", "target", "address_size"):
            module.directives.setdefault(statement.kind, statement)
        elif header := function_header(statement):
            module.headers.append(header)
            if statement.text.endswith("{"):
                position = _end_of_body(code, statement.end)
                module.functions.append(FunctionText(header, code, statement.end, position))
    return module


def function_header(statement: Statement) -> FunctionHeader | None:
    found = _HEADER.match(statement.text) if statement.kind == "function" else None
    if not found:
        return None
    return FunctionHeader(
        name=found["name"],
        is_kernel=found["kind"] == ".entry",
        linkage=found["linkage"] or "",
        results=split_commas(found["results"] or ""),
        parameters=_parenthesised(found, "parameters", statement),
        tuning=found["tuning"],
        linkage_span=(statement.start, statement.start + found.start("kind")),
    )


def instruction_text(statement: Statement) -> InstructionText:
    found = _INSTRUCTION.fullmatch(statement.text)
    assert found  # every part is optional
    return InstructionText(found[1] or "", found[2], found[3])


def call_text(statement: Statement) -> CallText | None:
    """The parts of a call instruction, or None for any other statement."""
    if statement.kind != "instruction" or "call" not in statement.text:
        return None
    _, opcode, operands = instruction_text(statement)
    found = _CALL_OPERANDS.match(statement.text, len(statement.text) - len(operands))
    if not found or opcode.partition(".")[0] != "call":
        return None
    return CallText(found[1], _parenthesised(found, 2, statement))


def edited(ptx: str, edits: Iterable[Edit]) -> str:
    """The PTX with these edits. Insertions at one position keep their order."""
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start < position:
            raise ValueError(f"two edits of PTX overlap at offset {edit.start}")
        parts += [ptx[position : edit.start], edit.text]
        position = edit.end
    return "".join(parts) + ptx[position:]


def _parenthesised(
    found: re.Match[str], group: int | str, statement: Statement
) -> ParenthesisedList | None:
    if found[group] is None:
        return None
    return ParenthesisedList(split_commas(found[group]), statement.start + found.end(group))


def _end_of_body(code: str, start: int) -> int:
    depth = 1
    for mark in _BODY_MARK.finditer(code, start):
        if mark[0] == "{":
            depth += 1
        elif mark[0] == "}":
            depth -= 1
        if depth == 0 or mark[0] == "\n":
            return mark.end()
    return len(code)
