"""What one PE has to show for a launch."""

from __future__ import annotations

import math

from ..common.cards import card, printed_html
from ..common.html import MONO, text
from ..common.tables import duration
from .summary import Summary


def cards_html(summary: Summary) -> list[str]:
    """A card for each PE. Arrays are left to their browsers, unless they have one element."""
    singles = {c.name: c.cells() for c in summary.columns if math.prod(c.shape) == 1}
    return [
        _card(summary, pe, [f"{name} = {cells[pe].strip()}" for name, cells in singles.items()])
        for pe in range(summary.pes)
    ]


def _card(summary: Summary, pe: int, values: list[str]) -> str:
    body = [text("div", MONO, value) for value in values]
    if lines := summary.printed(pe):
        body.append(printed_html(lines))
    return card(pe, summary.pes, duration(summary.elapsed_ms[pe]), summary.devices[pe], body)
