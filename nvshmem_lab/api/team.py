"""Some of a pool's PEs, for collectives."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ..errors import ArgumentError
from ..runtime.values import is_integer
from ..support.wording import name_pes
from .per_pe import PerPE

if TYPE_CHECKING:
    from .pool import Pool


class Team:
    """Pass it for an `nvshmem_team_t`. PEs that are not in it get `NVSHMEM_TEAM_INVALID`."""

    def __init__(self, pool: Pool, start: int, stride: int, size: int | None) -> None:
        self.pool = pool
        self.pes = _members(start, stride, size, pool.pes)
        self._slot = pool.session.make_team(self.pes)
        weakref.finalize(self, pool.session.drop_team, self._slot)

    @property
    def handles(self) -> PerPE:
        """What each PE calls it. That can change when the workers are replaced."""
        with self.pool.session.turn() as workers:
            return np.array(workers.teams[self._slot].handles, np.int32).view(PerPE)

    def __len__(self) -> int:
        return len(self.pes)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Team lives in its pool's workers, and cannot be pickled or copied")

    def __repr__(self) -> str:
        return f"<Team of {name_pes(self.pes)}>"


def _members(start: int, stride: int, size: int | None, pes: int) -> range:
    for name, value, least in [("start", start, 0), ("stride", stride, 1), ("size", size, 1)]:
        if (name, value) != ("size", None) and not (is_integer(value) and value >= least):
            raise ArgumentError(
                f"a team's {name} must be an int of at least {least}, not {value!r}"
            )
    members = range(start, start + stride * size if size else max(pes, start + 1), stride)
    if members[-1] >= pes:
        raise ArgumentError(f"the team would reach PE {members[-1]}, and the last is {pes - 1}")
    return members
