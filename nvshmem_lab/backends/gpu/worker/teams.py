"""The teams that the pool has made, as one PE knows them."""

from __future__ import annotations

import ctypes

import nvshmem.bindings as shmem

from ....compiler.nvshmem.device_api import TEAMS
from . import collectives
from .statuses import translated

_NO_TEAM = TEAMS["NVSHMEM_TEAM_INVALID"]


class GpuTeams:
    """NVSHMEM's handle for each of the pool's teams. Every team's handle is below `limit`."""

    def __init__(self) -> None:
        self._handles: dict[int, int] = {}
        self._update_limit()

    def make(self, slot: int, members: range) -> int:
        world, handle = TEAMS["NVSHMEM_TEAM_WORLD"], ctypes.c_int32(_NO_TEAM)
        shape = members.start, members.step, len(members)
        with translated("make the team"):
            shmem.team_split_strided(world, *shape, 0, 0, ctypes.addressof(handle))
        self._handles[slot] = handle.value
        self._update_limit()
        return handle.value

    def drop(self, slot: int) -> None:
        if (handle := self._handles.pop(slot, _NO_TEAM)) != _NO_TEAM:
            collectives.team_destroy(handle)
        self._update_limit()

    def _update_limit(self) -> None:
        self.limit = max(*TEAMS.values(), *self._handles.values()) + 1
