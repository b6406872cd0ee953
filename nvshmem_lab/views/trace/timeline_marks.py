"""Reduces any number of events to as many bars and arrows as a picture can show."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .data import Events

_MOST_BARS = 2000
_MOST_ARROWS = 400
_ARROW_SPACING = 4  # pixels

Positions = NDArray[np.float64]  # in pixels from the left


class PlacedEvents(NamedTuple):
    """Events, with the lane of each and where it begins and ends."""

    events: Events
    lanes: NDArray[np.int64]
    left: Positions
    right: Positions


class Mark(NamedTuple):
    """A bar or an arrow. It stands for `calls` events, of which `event` is the first."""

    event: np.void
    lane: int
    left: float
    right: float
    calls: int


def bars(placed: PlacedEvents) -> list[Mark]:
    """The bars, longest first. A lane's calls at one site are one bar where they touch."""
    events, lanes, left, right = placed
    if not len(events):
        return []
    # Each row is moved past the end of the one before, so one running maximum serves them all.
    row = events["site"].astype(np.int64) * (lanes.max() + 1) + lanes
    order, span = np.argsort(row, kind="stable"), right.max() + 1
    offset, left, right = 4 * span * row[order], left[order], right[order]
    gaps = (left + offset)[1:] - np.maximum.accumulate(right + offset)[:-1]
    least_gap = 1.0
    while least_gap < span and np.count_nonzero(gaps > least_gap) >= _MOST_BARS:
        least_gap *= 2
    firsts = np.flatnonzero(np.append(True, gaps > least_gap))
    ends, sizes = np.maximum.reduceat(right, firsts), np.diff(firsts, append=len(events))
    marks = map(Mark, events[order[firsts]], lanes[order[firsts]], left[firsts], ends, sizes)
    return sorted(marks, key=lambda mark: mark.left - mark.right)


def arrows(placed: PlacedEvents) -> list[Mark]:
    """The arrows. Those that would coincide are one, and of too many each site shows a sample."""
    events, lanes, left, right = placed
    if not len(events):
        return []
    columns = [events["site"], lanes, events["peer"], (left // _ARROW_SPACING).astype(int)]
    keys = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
    _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
    shown = _sample(events["site"][firsts])
    firsts, sizes = firsts[shown], sizes[shown]
    return list(map(Mark, events[firsts], lanes[firsts], left[firsts], right[firsts], sizes))


def _sample(sites: NDArray[np.int32]) -> NDArray[np.intp]:
    """Takes from each site in turn, so that a rare one is not lost among the rest."""
    # At random, since every nth of a regular pattern would be another pattern.
    order = np.lexsort((np.random.default_rng(0).random(len(sites)), sites))
    turn = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
    return order[np.argsort(turn, kind="stable")[:_MOST_ARROWS]]
