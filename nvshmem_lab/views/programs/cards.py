"""A card for each PE of a program, with its output."""

from __future__ import annotations

from collections.abc import Sequence

import ipywidgets

from ..common.cards import card, card_row, printed_html
from ..common.html import MARKED, element, text
from ..common.widgets import CSS_CLASS
from .summary import ProgramSummary


def program_widget(summary: ProgramSummary) -> ipywidgets.Widget:
    cards = []
    for pe, device in enumerate(summary.devices):
        lines = summary.lines(pe, is_stderr=False), summary.lines(pe, is_stderr=True)
        cards.append(card(pe, summary.pes, summary.ending(pe), device, output_html(*lines)))
    return ipywidgets.VBox([card_row(cards)], _dom_classes=[CSS_CLASS])


def output_html(stdout: Sequence[str], stderr: Sequence[str]) -> list[str]:
    parts = [printed_html(stdout)] if stdout else []
    if stderr:
        name = text("div", "font-size:85%;margin-top:4px", "stderr")
        parts.append(element("div", MARKED, name, printed_html(stderr)))
    return parts
