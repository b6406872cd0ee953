"""A barrier for the workers of one host, in memory that they share."""

from __future__ import annotations

import math
import mmap
import os
import time

_EAGER_POLLS = 500
_NAP_SECONDS = 0.0002


def open_barrier(pes: int) -> int:
    """The descriptor from which each worker makes its `HostBarrier`."""
    descriptor = os.memfd_create("nvshmem_lab-barrier")
    os.ftruncate(descriptor, 8 * pes)
    return descriptor


class HostBarrier:
    """Each PE writes only its own word, and the words only grow, so a PE may give up on a wait."""

    def __init__(self, descriptor: int, pe: int) -> None:
        self._reached = memoryview(mmap.mmap(descriptor, 0)).cast("Q")
        self._pe = pe
        self.is_cancelled = False

    def wait(self, stage: int, seconds: float = math.inf, can_be_cancelled: bool = True) -> bool:
        """Until every PE has reached this stage or a later one. False if we gave up."""
        self._reached[self._pe] = stage
        polls, deadline = 0, time.monotonic() + seconds
        while min(self._reached) < stage:
            if (self.is_cancelled and can_be_cancelled) or time.monotonic() > deadline:
                return False
            polls += 1
            if polls < _EAGER_POLLS:
                os.sched_yield()
            else:
                time.sleep(_NAP_SECONDS)
        return True
