"""The host's view of the structures in compiler/nvshmem/include/watch.cuh."""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple

import numpy as np

NOTE = np.dtype(
    [("site", "u4"), ("comparison", "u4"), ("address", "u8"), ("wanted", "u8"), ("seen", "u8")]
)
SETUP = struct.Struct("<QQQQIII4x")
ALARM = struct.Struct("<IIIiQQQII")
CANCELLED_OFFSET = 4  # in Flags
STEP_OFFSET = ALARM.size - 4


class Problem(enum.IntEnum):
    """What a wrapper found wrong with a call."""

    NONE = 0
    INVALID_PE = 1
    INVALID_TEAM = 2
    INVALID_SIGNAL = 3
    INVALID_COMPARISON = 4
    BAD_READ = 5
    BAD_WRITE = 6


class Alarm(NamedTuple):
    """A stream's report of its first fault. `is_abandoned` once any thread has left early.

    `step` is the operation that the stream has reached.
    """

    is_abandoned: int
    problem: int
    site: int
    value: int
    thread: int
    address: int
    nbytes: int
    faulted_step: int = 0
    step: int = 0


class Waiters(NamedTuple):
    """How many threads are at one site, the first of them, and that one's note."""

    threads: int
    first: int
    site: int
    comparison: int
    address: int
    wanted: int
    seen: int


def waiters_in(notes: bytes | bytearray) -> list[Waiters]:
    table = np.frombuffer(notes, NOTE)
    sites, firsts, counts = np.unique(table["site"], return_index=True, return_counts=True)
    return [
        Waiters(int(count), int(first), *table[first].item())
        for site, first, count in zip(sites, firsts, counts, strict=True)
        if site
    ]
