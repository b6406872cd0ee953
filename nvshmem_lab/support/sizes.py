"""Arithmetic on sizes and shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence


def round_up(nbytes: int, multiple: int) -> int:
    return -(-nbytes // multiple) * multiple


def strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides in elements. Every array here is contiguous."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
