"""Puts results and progress on the page: static output first, live widgets as a second output."""

from __future__ import annotations

import contextlib
import html
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from IPython.display import display

from ..api.result import Result
from ..support.notices import progress_sink

if TYPE_CHECKING:
    import ipywidgets

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_LIVE_VIEWS = 100


class Page:
    def __init__(self, has_widgets: bool) -> None:
        self._has_widgets = has_widgets
        self._views: dict[object, ipywidgets.Widget] = {}

    def show(self, result: Result, cell: str | None, with_widget: bool) -> None:
        display(result)
        if self._has_widgets and with_widget:
            from ..views.widgets import close_widget

            # A cell that runs again replaces its output, and the old view would only leak.
            if old := self._views.pop(cell, None):
                close_widget(old)
            elif len(self._views) >= _LIVE_VIEWS:
                close_widget(self._views.pop(next(iter(self._views))))
            self._views[cell or object()] = _show_live(result.widget())

    @contextlib.contextmanager
    def progress(self) -> Iterator[None]:
        """Show progress until the block ends. It is no part of the cell's saved text."""
        if not self._has_widgets:
            yield
            return
        with widget_line() as show, contextlib.ExitStack() as stack:
            stack.callback(progress_sink.reset, progress_sink.set(show))
            yield


@contextlib.contextmanager
def widget_line() -> Iterator[Callable[[str], None]]:
    """One widget, which appears with its first text and goes when the block ends."""
    with contextlib.ExitStack() as stack:
        shown: list[ipywidgets.Widget] = []

        def show(text: str) -> None:
            import ipywidgets

            from ..views.widgets import close_widget

            if not shown:
                shown.append(_show_live(ipywidgets.HTML()))
                stack.callback(close_widget, shown[0])
            shown[0].value = html.escape(text)

        yield show


def _show_live(widget: ipywidgets.Widget) -> ipywidgets.Widget:
    # With no text form, nbval and terminals see only the static output.
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({_WIDGET_VIEW: view}, raw=True)
    return widget
