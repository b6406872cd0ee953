"""The programs in sources/. A comment at the end of a line gives that line a name."""

from pathlib import Path

SOURCES = Path(__file__).parent / "sources"
