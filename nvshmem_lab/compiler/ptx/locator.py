"""Which of the user's lines each part of some PTX came from."""

from __future__ import annotations

import re
from collections.abc import Callable

from .scanner import FILE

_POSITION = re.compile(r"(?:^\.loc|inlined_at)\s*(\d+)\s+(\d+)\s+(\d+)")

# Tells the user's own files from those of libraries, by name.
FileFilter = Callable[[str], object]


def positions(directive: str) -> list[tuple[str, str, str]]:
    """The file number, line and column of a `.loc`, and then those that it is inlined at."""
    return _POSITION.findall(directive)


class Locator:
    """The user's file and line, in `place`, kept up to date from `.loc` directives in order."""

    def __init__(self, ptx: str, is_users_file: FileFilter) -> None:
        self.place = ("", 0)
        self._files = {n: name for n, name in FILE.findall(ptx) if is_users_file(name)}
        self._inlined: dict[tuple[str, ...], tuple[str, int]] = {}

    def move_to(self, directive: str) -> None:
        """Follow a `.loc` directive. Inlined library code takes the line of the user's call."""
        if not (chain := positions(directive)):
            return
        own = [(self._files[file], int(line)) for file, line, _ in chain if file in self._files]
        inherited = self._inlined.get(chain[-1]) if len(chain) > 1 else None
        place = own[0] if own else inherited or ("", 0)
        self._inlined[chain[0]] = place
        if place[1] or not place[0]:  # line 0 of a file marks code that the optimiser merged
            self.place = place
