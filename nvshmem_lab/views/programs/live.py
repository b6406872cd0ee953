"""A program's output while it runs: as lines on a terminal, or as cards in a notebook."""

from __future__ import annotations

import abc
import contextlib
import sys
from typing import Any

from ..common.cards import card, card_row
from ..common.live import has_widgets, shown_temporarily
from .summary import prefix

# A program that is over by then has shown nothing, and its result has all its output in order.
_QUIET_SECONDS = 0.5
_REFRESH_SECONDS = 0.1
_LAST_LINES = 15
_LAST_CHARACTERS = 4000


class LiveOutput(abc.ABC):
    """Takes output as it comes. `refresh` shows it, and `close` ends the view."""

    def __init__(self, pes: int, quiet_seconds: float) -> None:
        self._texts = {(pe, is_stderr): "" for pe in range(pes) for is_stderr in (False, True)}
        self._pes, self._due = pes, quiet_seconds
        self._is_stale = False

    @property
    def has_printed(self) -> bool:
        """Whether the output stays on show, so that a result need not repeat it."""
        return False

    def add(self, pe: int, is_stderr: bool, text: str) -> None:
        self._texts[pe, is_stderr] += text
        self._is_stale = True

    def refresh(self, seconds: float) -> None:
        """`seconds` is how long the program has run."""
        if self._is_stale and seconds >= self._due:
            self._is_stale, self._due = False, seconds + _REFRESH_SECONDS
            self._show()

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def _show(self) -> None: ...


class PrintedLines(LiveOutput):
    """Prints whole lines, each after its PE's number. stderr's go to stderr."""

    def __init__(self, pes: int, quiet_seconds: float = _QUIET_SECONDS) -> None:
        super().__init__(pes, quiet_seconds)
        self._has_begun = not quiet_seconds

    @property
    def has_printed(self) -> bool:
        return self._has_begun

    def close(self) -> None:
        if self._has_begun:
            self._texts = {
                key: text and text.removesuffix("\n") + "\n" for key, text in self._texts.items()
            }
            self._show()

    def _show(self) -> None:
        self._has_begun = True
        for (pe, is_stderr), text in self._texts.items():
            *lines, self._texts[pe, is_stderr] = text.split("\n")
            shown = "".join(f"{prefix(pe, is_stderr=False)}{line}\n" for line in lines)
            print(shown, end="", file=sys.stderr if is_stderr else sys.stdout, flush=True)


class LiveCards(LiveOutput):
    """Each PE's last lines, in a widget that goes when the program ends."""

    def __init__(self, pes: int) -> None:
        super().__init__(pes, _QUIET_SECONDS)
        self._row: Any = None
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def _show(self) -> None:
        from .cards import output_html

        self._texts = {key: text[-_LAST_CHARACTERS:] for key, text in self._texts.items()}
        cards = []
        for pe in range(self._pes):
            lines = [self._texts[pe, each].splitlines()[-_LAST_LINES:] for each in (False, True)]
            cards.append(card(pe, self._pes, "", None, output_html(*lines)))
        if self._row is None:
            self._row = self._cleanup.enter_context(shown_temporarily(card_row(cards)))
        for widget, html in zip(self._row.children, cards, strict=True):
            widget.value = html


def live_output(pes: int) -> LiveOutput:
    return LiveCards(pes) if has_widgets() else PrintedLines(pes)
