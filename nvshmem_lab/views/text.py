"""The plain text of a result."""

from __future__ import annotations

from .summary import Summary


def result_text(summary: Summary) -> str:
    lines = [f"{summary.launch} {summary.setting}"]
    if summary.columns:
        columns = [["PE", *map(str, range(summary.pes))]]
        columns += [[column.heading, *column.cells()] for column in summary.columns]
        widths = [max(map(len, column)) for column in columns]
        lines += ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
    for pe in range(summary.pes):
        lines += [f"[PE {pe}] {line}" for line in summary.printed(pe)]
    return "\n".join(lines)
