"""Shows our errors with the user's own frames, and none of the package's."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from ..errors import LabError

_PACKAGE = __name__.partition(".")[0]


class TrimmedTracebacks:
    """An exception handler for IPython that leaves out the package's frames.

    IPython has room for one custom handler, so this one passes on what is not ours.
    """

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._previous = shell.custom_exceptions, shell.CustomTB
        shell.set_custom_exc((LabError, KeyboardInterrupt, *shell.custom_exceptions), self._show)
        self._handler = shell.CustomTB

    def remove(self) -> None:
        if self._shell.CustomTB is self._handler:  # one that was set after ours stays
            self._shell.custom_exceptions, self._shell.CustomTB = self._previous

    def _show(
        self,
        shell: Any,
        kind: type[BaseException],
        error: BaseException,
        stack: TracebackType,
        **_: Any,
    ) -> None:
        entries = list(_entries(stack))
        outside = list(itertools.takewhile(lambda e: _top_package(e.tb_frame) != _PACKAGE, entries))
        if len(outside) == len(entries) or not isinstance(error, LabError | KeyboardInterrupt):
            if isinstance(error, self._previous[0]):
                self._previous[1](kind, error, stack)
            else:
                shell.showtraceback((kind, error, stack))
            return
        error.__suppress_context__ = True
        # A magic's only other frame is the call that IPython wrote for it.
        if _top_package(outside[-1].tb_frame) == "IPython":
            lines = "".join(traceback.format_exception_only(error)).removeprefix(
                f"{kind.__module__}."
            )
            error._render_traceback_ = lambda: [lines.rstrip()]  # type: ignore[union-attr]
        outside[-1].tb_next = None
        shell.showtraceback((kind, error, stack))


def _entries(stack: TracebackType | None) -> Iterator[TracebackType]:
    while stack:
        yield stack
        stack = stack.tb_next


def _top_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
