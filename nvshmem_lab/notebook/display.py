"""Puts results and progress on the page: static output first, live widgets as a second output."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..support.notices import progress_sink
from ..views.live import has_widgets, show_live, widget_line

if TYPE_CHECKING:
    import ipywidgets

    from ..api.array import SymmetricArray
    from ..api.result import Result
    from ..api.trace import Trace

_LIVE_VIEWS = 100


class Page:
    def __init__(self) -> None:
        self._views: dict[object, ipywidgets.Widget] = {}

    def add_live_view(self, value: Result | SymmetricArray | Trace, cell: str | None) -> None:
        if not has_widgets():
            return
        from ..views.widgets import close_widget

        # A cell that runs again replaces its output, and the old view would only leak.
        if old := self._views.pop(cell, None):
            close_widget(old)
        elif len(self._views) >= _LIVE_VIEWS:
            close_widget(self._views.pop(next(iter(self._views))))
        self._views[cell or object()] = show_live(value.widget())


@contextlib.contextmanager
def progress_on_page() -> Iterator[None]:
    """Show progress until the block ends. It is no part of the cell's saved text."""
    if not has_widgets():
        yield
        return
    with widget_line() as show, contextlib.ExitStack() as stack:
        stack.callback(progress_sink.reset, progress_sink.set(show))
        yield
