"""The teams that a pool has made."""

from __future__ import annotations

import weakref

import numpy as np

from ..support.wording import name_pes
from .session import Session
from .values import PeRows


class PoolTeam:
    """A team in a pool's workers. It is destroyed when the last reference goes."""

    def __init__(self, session: Session, members: range) -> None:
        self.session, self.members = session, members
        self._slot = session.make_team(members)
        weakref.finalize(self, session.drop_team, self._slot)

    @property
    def handles(self) -> PeRows:
        """Each PE's handle for it. They can change when the workers are replaced."""
        with self.session.turn() as workers:
            return np.array(workers.teams[self._slot].handles, np.int32).view(PeRows)

    def __repr__(self) -> str:
        return f"<Team of {name_pes(self.members)}>"
