"""The places where C++ text names another file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_GAP = r"(?:[ \t]|\\\n)*"
_INCLUDE = re.compile(
    rf"""(?: ^[ \t]*(?:\#|%:){_GAP}(?P<directive>include(?:_next)?|import|embed)\b
           | (?P<test>(?:__has_include(?:_next)?|__has_embed|_HAS_INCLUDE)){_GAP}\( )
         {_GAP}(?P<target><(?P<angled>[^>\n]+)>|"(?P<quoted>[^"\n]+)"|(?P<macro>\w+))""",
    re.MULTILINE | re.VERBOSE,
)


class Include(NamedTuple):
    """An `#include` or one of its relatives, such as `#include_next` and `__has_include`.

    `name` is a macro's if `is_computed`. The text from `start` to `end` is the keyword, then
    `gap`, then the name with its quotes.
    """

    keyword: str
    name: str
    is_angled: bool = False
    is_computed: bool = False
    start: int = 0
    gap: str = " "
    end: int = 0

    @property
    def is_next(self) -> bool:
        return self.keyword.endswith("_next")

    @property
    def is_test(self) -> bool:
        return self.keyword.startswith("_")

    def pointed_at(self, name: str) -> str:
        """The text that names this other file instead."""
        return f'{self.keyword.removesuffix("_next")}{self.gap}"{name}"'


def includes_in(text: str) -> Iterator[Include]:
    """Every include in some text, whatever `#if` it is under."""
    for match in _INCLUDE.finditer(text):
        keyword = "directive" if match["directive"] else "test"
        yield Include(
            keyword=match[keyword],
            name=match["angled"] or match["quoted"] or match["macro"],
            is_angled=bool(match["angled"]),
            is_computed=bool(match["macro"]),
            start=match.start(keyword),
            gap=text[match.end(keyword) : match.start("target")],
            end=match.end(),
        )
