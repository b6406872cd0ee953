"""The programs in sources/. A comment at the end of a line gives that line a name."""

from pathlib import Path

SOURCES = Path(__file__).parent / "sources"


def lines_named(source, *names):
    lines = enumerate(source.read_text().splitlines(), start=1)
    return [number for number, line in lines if line.rpartition("  // ")[2] in names]
