"""Locations in a user's source."""

from __future__ import annotations

from typing import NamedTuple


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int
