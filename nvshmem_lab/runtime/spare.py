"""The second set of workers that a GPU pool keeps warm for whole programs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator

from .session import Session
from .supervisor import Supervisor


class SpareWorkers:
    """Workers for a GPU pool's programs. Each set serves one run, and the next starts at once."""

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._session: Session | None = None
        self._environment: dict[str, str] = {}

    def warm_up(self) -> Session:
        """A program gets the environment as it is now, and NVSHMEM reads that as it starts."""
        if self._session is None:
            self._session = self._open_session()
        elif self._environment != dict(os.environ):
            self._session.restart()
        self._environment = dict(os.environ)
        return self._session

    @contextlib.contextmanager
    def taken(self) -> Iterator[Supervisor]:
        with self.warm_up().turn() as workers:
            group = workers.group
            try:
                yield workers
            finally:
                if workers.group is group:
                    workers.replace()

    def close(self) -> None:
        if self._session:
            self._session.close()
