"""The HTML of a result.

Styles are inline, because an untrusted notebook loses its <style> elements. Colours are inherited
or translucent, so that they suit light and dark themes alike.
"""

from __future__ import annotations

from html import escape

from .summary import Summary

_MONO = "font-family:var(--jp-code-font-family,monospace);white-space:pre"
_RULE = "1px solid rgba(128,128,128,0.35)"
_CELL = f"{_MONO};text-align:right;padding:2px 10px"


def element(tag: str, style: str, *children: str) -> str:
    """The children are HTML already."""
    return f'<{tag} style="{style}">{"".join(children)}</{tag}>'


def text(tag: str, style: str, content: object) -> str:
    # Jupyter typesets whatever stands between two dollar signs, except inside <code> and <pre>.
    escaped = escape(str(content))
    if "$" in escaped or "\\" in escaped:
        escaped = element("code", "background:none;font:inherit;padding:0", escaped)
    return element(tag, style, escaped)


def result_html(summary: Summary) -> str:
    title = text("b", _MONO, summary.launch) + " " + text("span", "opacity:0.7", summary.setting)
    parts = [element("div", "margin-bottom:4px", title)]
    if summary.columns:
        parts.append(_table(summary))
    lines = [f"[PE {pe}] {line}" for pe in range(summary.pes) for line in summary.printed(pe)]
    if lines:
        parts.append(text("pre", "margin:4px 0 0", "\n".join(lines)))
    return element("div", "overflow-x:auto", *parts)


def card_html(summary: Summary, pe: int, cells: list[str]) -> str:
    host, device = summary.devices[pe]
    facts = f"{device} on {host}, {summary.elapsed_ms[pe]:.3f} ms"
    parts = [
        text("b", "", f"PE {pe} of {summary.pes}"),
        text("div", "opacity:0.7;font-size:85%", facts),
    ]
    for column, cell in zip(summary.columns, cells, strict=True):
        parts.append(text("div", _MONO, f"{column.heading} = {cell.strip()}"))
    if lines := summary.printed(pe):
        parts.append(text("pre", f"margin:4px 0 0;border-top:{_RULE}", "\n".join(lines)))
    frame = f"border:{_RULE};border-radius:6px;padding:6px 10px;line-height:1.5;overflow-x:auto"
    return element("div", frame, *parts)


def _table(summary: Summary) -> str:
    headings = ["PE", *(column.heading for column in summary.columns)]
    head = element("tr", f"border-bottom:{_RULE}", *(text("th", _CELL, name) for name in headings))
    rows = zip(*(column.cells() for column in summary.columns), strict=True)
    body = [
        element("tr", "", text("th", _CELL, pe), *(text("td", _CELL, cell) for cell in row))
        for pe, row in enumerate(rows)
    ]
    sections = element("thead", "", head), element("tbody", "", *body)
    return element("table", "border-collapse:collapse;margin:0;table-layout:auto", *sections)
