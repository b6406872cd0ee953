"""The live view of a result."""

from __future__ import annotations

import math
from collections.abc import Sequence

import ipywidgets

from ..common.widgets import styled
from .browser import ArrayBrowser
from .cards import cards_html
from .summary import Summary
from .window import ArraySource

_CLASS = "nvshmem-lab"


def result_widget(summary: Summary) -> ipywidgets.Widget:
    """A card for each PE, and then the arrays."""
    cards = [styled(ipywidgets.HTML, card, max_width="100%") for card in cards_html(summary)]
    browsers = [ArrayBrowser(c.source()) for c in summary.columns if math.prod(c.shape) > 1]
    rows = [side_by_side(cards, max_height="320px", overflow="auto")]
    if browsers:
        rows.append(side_by_side(browsers))
    return ipywidgets.VBox(
        rows, _dom_classes=[_CLASS]
    )  # `with_css_class` would take another message


def array_widget(array: ArraySource) -> ipywidgets.Widget:
    return with_css_class(ArrayBrowser(array) if math.prod(array.shape) else ipywidgets.Box())


def side_by_side(widgets: Sequence[ipywidgets.Widget], **layout: str) -> ipywidgets.Widget:
    return styled(ipywidgets.Box, widgets, flex_flow="row wrap", **layout)


def with_css_class(widget: ipywidgets.Widget) -> ipywidgets.Widget:
    """Give the widget the CSS class of our views."""
    widget.add_class(_CLASS)
    return widget
