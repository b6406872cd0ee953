"""The live view of a result."""

from __future__ import annotations

import ipywidgets

from .html import card_html
from .summary import Summary


def result_widget(summary: Summary) -> ipywidgets.Widget:
    """A card for each PE."""
    columns = [column.cells() for column in summary.columns]
    # Every widget costs the browser a message, so the cards share their layout and style.
    layout, style = ipywidgets.Layout(max_width="100%"), ipywidgets.widget_string.HTMLStyle()
    cards = [
        ipywidgets.HTML(
            card_html(summary, pe, [cells[pe] for cells in columns]), layout=layout, style=style
        )
        for pe in range(summary.pes)
    ]
    box = ipywidgets.Box(cards, layout=ipywidgets.Layout(flex_flow="row wrap"))
    box.add_class("nvshmem-lab")
    return box


def close_widget(widget: ipywidgets.Widget) -> None:
    """ipywidgets keeps a widget alive until it is closed, and its `close` skips the parts."""
    parts = [
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ]
    widget.close()
    for part in filter(None, parts):
        close_widget(part)
