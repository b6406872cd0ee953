"""The allocation behind a symmetric array."""

from __future__ import annotations

import weakref

from .session import Session


class Memory:
    """An allocation that an array and its views share. It is freed when the last of them goes.

    A table of peer pointers has a `target`: the memory that it points to, and where in that.
    """

    def __init__(self, session: Session, nbytes: int) -> None:
        self.session = session
        self.allocation = session.allocate(nbytes)
        self.changes = 0  # how often it may have been written
        self.target: tuple[Memory, int] | None = None
        self.free = weakref.finalize(self, session.drop, self.allocation)
