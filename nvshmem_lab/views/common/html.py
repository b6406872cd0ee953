"""The pieces that our HTML is made of.

Styles are inline, because an untrusted notebook loses its <style> elements. Colours are inherited
or translucent, so that they suit light and dark themes alike.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from html import escape

MONO = "font-family:var(--jp-code-font-family,monospace);white-space:pre"
RULE = "1px solid rgba(128,128,128,0.35)"
FAINT = "opacity:0.7"
MARKED = "background:rgba(255,160,0,0.3)"
_CELL = f"{MONO};text-align:right;padding:2px 10px"


def element(tag: str, style: str, *children: str) -> str:
    """An element whose children are HTML already."""
    return f'<{tag} style="{style}">{"".join(children)}</{tag}>'


def text(tag: str, style: str, content: object) -> str:
    """An element whose content is escaped."""
    # Jupyter typesets whatever stands between two dollar signs, except inside <code> and <pre>.
    escaped = escape(str(content))
    if "$" in escaped or "\\" in escaped:
        escaped = element("code", "background:none;font:inherit;padding:0", escaped)
    return element(tag, style, escaped)


def grid(
    headings: Sequence[str], rows: Sequence[Sequence[str]], marked: Container[tuple[int, int]] = ()
) -> str:
    """A table. Each row begins with its name, and `marked` counts columns from the cell after."""
    head = element("tr", f"border-bottom:{RULE}", *(text("th", _CELL, name) for name in headings))
    body = []
    for y, (name, *cells) in enumerate(rows):
        styles = (f"{_CELL};{MARKED}" if (y, x) in marked else _CELL for x in range(len(cells)))
        data = (text("td", style, cell) for style, cell in zip(styles, cells, strict=True))
        body.append(element("tr", "", text("th", _CELL, name), *data))
    sections = element("thead", "", head), element("tbody", "", *body)
    return element("table", "border-collapse:collapse;margin:0;table-layout:auto", *sections)
