"""A widget that pages through an array on every PE."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import ipywidgets

from ...errors import LabError
from ..common.html import FAINT, MONO, text
from ..common.widgets import shared_style, styled
from .panels import panel_html
from .window import ArraySlice, ArraySource

_MOVES: list[tuple[str, str, Callable[[ArraySlice], ArraySlice]]] = [
    ("chevron-left", "Previous page", lambda window: window.paged(-1)),
    ("chevron-right", "Next page", lambda window: window.paged(1)),
    ("search-plus", "Zoom in", lambda window: window.zoomed(1)),
    ("search-minus", "Zoom out", lambda window: window.zoomed(-1)),
]


class ArrayBrowser(ipywidgets.VBox):  # type: ignore[misc]
    """A widget that shows one array of every PE, with controls to page and zoom.

    Setting `index.value` to a slice such as "8:24" shows that part.
    """

    def __init__(self, source: ArraySource) -> None:
        self._source, self._window = source, ArraySlice.parse(source.shape)
        self._body = styled(ipywidgets.HTML, self._html(), max_width="100%")
        kind = f" {source.dtype.name}{list(source.shape)}"
        title = text("b", MONO, source.name) + text("span", f"{MONO};{FAINT}", kind)
        # Every widget costs the browser a message, so a small array gets no more than it needs.
        header = styled(ipywidgets.HTML, title, max_width="100%")
        if not self._window.is_readable or len(source.shape) > 2:
            header = styled(ipywidgets.HBox, [header, *self._controls()])
        layout = {"max_width": "100%", "margin": "4px 16px 0 0"}
        super().__init__([header, self._body], layout=layout)

    def _controls(self) -> list[ipywidgets.Widget]:
        self.index = ipywidgets.Text(
            str(self._window),
            continuous_update=False,
            tooltip="Indices and slices, as in NumPy",
            **shared_style(ipywidgets.Text, width="160px"),
        )
        self.index.observe(self._on_index, "value")
        style = shared_style(ipywidgets.Button, width="34px")
        buttons = [ipywidgets.Button(icon=icon, tooltip=tip, **style) for icon, tip, _ in _MOVES]
        for button, (*_, move) in zip(buttons, _MOVES, strict=True):
            button.on_click(functools.partial(self._on_click, move))
        return [self.index, *buttons]

    def _on_click(self, move: Callable[[ArraySlice], ArraySlice], button: Any) -> None:
        self.index.value = str(move(self._window))

    def _on_index(self, change: Any) -> None:
        try:
            self._window = ArraySlice.parse(self._source.shape, change.new)
        except LabError as error:
            self._body.value = text("div", "", error)
        else:
            self._body.value = self._html()

    def _html(self) -> str:
        try:
            return panel_html(self._source, self._window)
        except LabError as error:  # the array has gone, or its pool has
            return text("div", "", error)
