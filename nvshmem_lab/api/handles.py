"""What arrays, teams and modules know of the pool that they belong to."""

from __future__ import annotations

from typing import Protocol

from ..runtime.session import Session


class PoolHandle(Protocol):
    """A `Pool`. Whatever holds one keeps its workers alive."""

    _session: Session
