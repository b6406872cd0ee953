"""Blanks the comments and literals of C++ text. Lines and columns stay where they were."""

from __future__ import annotations

import re

# The lookahead spares most characters the trial of each alternative.
COMMENT_OR_LITERAL = re.compile(
    r"""(?=[/"'\duULR])
    (?: (?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)
      | (?P<raw>\b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)")
      | (?P<number>\b\d[\w.]*'[\w.']*)
      | (?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*') )""",
    re.DOTALL | re.VERBOSE,
)


def without_comments(text: str) -> str:
    return _blank(text, {"comment"})


def without_comments_or_raw_strings(text: str) -> str:
    return _blank(text, {"comment", "raw"})


def without_comments_or_literals(text: str) -> str:
    return _blank(text, {"comment", "raw", "literal"})


def blanked(text: str) -> str:
    """Spaces in place of the text, so that lines and columns stay where they were."""
    return re.sub(r"[^\n]", " ", text)


def _blank(text: str, kinds: set[str]) -> str:
    return COMMENT_OR_LITERAL.sub(lambda m: blanked(m[0]) if m.lastgroup in kinds else m[0], text)
