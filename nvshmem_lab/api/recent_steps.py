"""The steps of a module's last launches, so that a loop has its arguments bound only once."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ..runtime.arrays import HeapArray
from ..runtime.builds import BuildVariants
from ..runtime.launch.geometry import Geometry, PerPeGeometry
from ..runtime.launch.steps import LaunchStep
from ..runtime.session import Session
from .records import Records

_MOST_STEPS = 16


class RecentSteps:
    """Makes a module's steps, and keeps the last few that can be used again.

    They keep no array alive: all are forgotten when one of their arrays goes.
    """

    def __init__(self, builds: BuildVariants) -> None:
        self._builds = builds
        self._kept: dict[Hashable, tuple[LaunchStep, list[weakref.ref[Any]]]] = {}

    def step_for(
        self,
        session: Session,
        name: str,
        geometry: Geometry | PerPeGeometry,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        stream: int,
        records: Records,
    ) -> LaunchStep:
        """The arguments are those that the `records` have converted."""
        given = (*positional, *named.values())
        shape = geometry if type(geometry) is Geometry else None  # the other kind has no hash
        # A step holds its values, so while it is kept no other object can have one of their ids.
        key = (session, name, shape, stream, *named, *map(id, given))
        if kept := self._kept.get(key):
            return kept[0]
        step = LaunchStep(session, self._builds, name, geometry, positional, named, stream)
        if step.is_reusable:
            self._keep(key, step, [records.back(each) for each in given if type(each) is HeapArray])
        return step

    def forget(self) -> None:
        self._kept.clear()

    def _keep(self, key: Hashable, step: LaunchStep, arrays: Sequence[object]) -> None:
        if len(self._kept) >= _MOST_STEPS:
            self.forget()
        # With a bound method, the module would stay loaded until a garbage collection.
        on_death = functools.partial(_forget, weakref.ref(self))
        self._kept[key] = step, [weakref.ref(array, on_death) for array in arrays]


def _forget(steps: weakref.ref[RecentSteps], array: object) -> None:
    if live := steps():
        live.forget()
