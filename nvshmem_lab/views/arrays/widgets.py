"""The live view of a result."""

from __future__ import annotations

import math

import ipywidgets

from ..common.cards import card_row
from ..common.widgets import CSS_CLASS, side_by_side
from .browser import ArrayBrowser
from .cards import cards_html
from .summary import Summary
from .window import ArraySource


def result_widget(summary: Summary) -> ipywidgets.Widget:
    """A card for each PE, and then the arrays."""
    browsers = [ArrayBrowser(c.source()) for c in summary.columns if math.prod(c.shape) > 1]
    rows = [card_row(cards_html(summary))]
    if browsers:
        rows.append(side_by_side(browsers))
    return ipywidgets.VBox(rows, _dom_classes=[CSS_CLASS])  # add_class would take another message


def array_widget(array: ArraySource) -> ipywidgets.Widget:
    return with_css_class(ArrayBrowser(array) if math.prod(array.shape) else ipywidgets.Box())


def with_css_class(widget: ipywidgets.Widget) -> ipywidgets.Widget:
    """Give the widget the CSS class of our views."""
    widget.add_class(CSS_CLASS)
    return widget
