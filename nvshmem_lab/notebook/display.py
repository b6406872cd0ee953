"""Keeps the live views on the page, each under the static output that it belongs to."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..views.common.live import has_widgets, show_live

if TYPE_CHECKING:
    import ipywidgets

    from ..api.array import SymmetricArray
    from ..api.programs import ProgramResult
    from ..api.result import Result
    from ..api.trace import Trace

_LIVE_VIEWS = 100
_UNNAMED_VIEWS = 12  # where the front end does not say which cell ran, most are already replaced


class LiveViews:
    """The live views of a notebook, of which the oldest are closed."""

    def __init__(self) -> None:
        self._views: dict[object, ipywidgets.Widget] = {}

    def add_live_view(
        self, value: Result | ProgramResult | SymmetricArray | Trace, cell: str | None
    ) -> None:
        if not has_widgets():
            return
        from ..views.common.widgets import close_widget

        # A cell that runs again replaces its output, and the old view would only leak.
        old = self._views.pop(cell, None)
        if not old and len(self._views) >= (_LIVE_VIEWS if cell else _UNNAMED_VIEWS):
            old = self._views.pop(next(iter(self._views)))
        self._views[cell or object()] = show_live(value.widget())
        if old:
            close_widget(old)
