"""Comments such as `// nvshmem-lab: allow race`, which drop the findings that name their line."""

from __future__ import annotations

import contextlib
import functools
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from typing import get_args

from ...compiler.cpp.lexing import COMMENT_OR_LITERAL
from ...compiler.frontend.unit import Unit
from ...errors import FaultKind
from ...support.wording import did_you_mean, listed
from .wording import SourceLine

_MARK = "nvshmem-lab:"
_DIRECTIVE = re.compile(rf"{_MARK}[ \t]*allow\b[ \t]*(?P<kinds>[\w-]*(?:[ \t]*,[ \t]*[\w-]+)*)")


def allows(line: SourceLine, kind: FaultKind | None) -> bool:
    return kind in _allowed_kinds(line.file.text, line.is_python).get(line.number, ())


def mistakes_in(unit: Unit, is_python: bool) -> Iterator[str]:
    """A sentence on each allow comment that names something other than a kind of finding."""
    known = get_args(FaultKind)
    for file in unit.files:
        for number, kinds in _allowed_kinds(file.text, is_python).items():
            where = f"line {number}" if file is unit.main else f"{file.name}, line {number}"
            for kind in kinds:
                if kind in known:
                    continue
                problem = f"names {kind!r}, which is no kind" if kind else "names no kind"
                advice = did_you_mean(kind, known) or f"The kinds are: {listed(known)}."
                yield f"{where}: the allow comment {problem} of finding. {advice}"


@functools.lru_cache(64)
def _allowed_kinds(text: str, is_python: bool) -> Mapping[int, list[str]]:
    """The words that a file's comments allow, by line."""
    allowed: dict[int, list[str]] = {}
    if _MARK in text:
        for first_line, comment in _python_comments(text) if is_python else _cpp_comments(text):
            for match in _DIRECTIVE.finditer(comment):
                number = first_line + comment.count("\n", 0, match.start())
                kinds = [kind.strip() for kind in match["kinds"].split(",")]
                allowed.setdefault(number, []).extend(kinds)
    return allowed


def _cpp_comments(text: str) -> Iterator[tuple[int, str]]:
    for match in COMMENT_OR_LITERAL.finditer(text):
        if match.lastgroup == "comment" and _MARK in match[0]:
            yield text.count("\n", 0, match.start()) + 1, match[0]


def _python_comments(text: str) -> Iterator[tuple[int, str]]:
    # A cell may go on with lines that only IPython understands.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                yield token.start[0], token.string
