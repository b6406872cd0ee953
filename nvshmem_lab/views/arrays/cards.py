"""What one PE has to show for a launch."""

from __future__ import annotations

import math

from ..common.html import FAINT, MONO, RULE, element, text
from ..common.tables import duration
from .summary import Summary

_FEW_PES = 8


def cards_html(summary: Summary) -> list[str]:
    """A card for each PE. Arrays are left to their browsers, unless they have one element."""
    singles = {c.name: c.cells() for c in summary.columns if math.prod(c.shape) == 1}
    return [
        _card(summary, pe, [f"{name} = {cells[pe].strip()}" for name, cells in singles.items()])
        for pe in range(summary.pes)
    ]


def _card(summary: Summary, pe: int, values: list[str]) -> str:
    device, small = summary.devices[pe], f"{FAINT};font-size:85%"
    time = text("span", f"{small};margin-left:8px", duration(summary.elapsed_ms[pe]))
    parts = [
        element("div", "", text("b", "", f"PE {pe} of {summary.pes}"), time),
        text("div", small, f"{device.name} on {device.host}"),
        *(text("div", MONO, value) for value in values),
    ]
    if lines := summary.printed(pe):
        parts.append(text("pre", f"margin:4px 0 0;border-top:{RULE}", "\n".join(lines)))
    size = "padding:6px 10px" if summary.pes <= _FEW_PES else "padding:2px 6px;font-size:85%"
    style = f"border:{RULE};border-radius:6px;{size};line-height:1.4;overflow-x:auto"
    return f'<div class="nvshmem-lab-card" style="{style}">{"".join(parts)}</div>'
