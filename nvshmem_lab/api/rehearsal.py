"""Checks a launch on a CPU copy of its arguments, for a pool whose own backend cannot check."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .array import SymmetricArray
from .team import Team

if TYPE_CHECKING:
    from .kernel import Launcher
    from .module import Module
    from .pool import Pool


class Rehearsal:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._teams: weakref.WeakKeyDictionary[Team, Team] = weakref.WeakKeyDictionary()
        self._modules: weakref.WeakKeyDictionary[Module, Module] = weakref.WeakKeyDictionary()

    def run(self, launcher: Launcher, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
        """Raises what the checker finds. The arguments are left as they were."""
        module = launcher.kernel.module
        if module not in self._modules:
            self._modules[module] = self.pool.load(module.program)
        copies: dict[int, SymmetricArray] = {}

        def copied(value: Any) -> Any:
            if isinstance(value, Team):
                if value not in self._teams:
                    self._teams[value] = self.pool.team(value.pes.start, value.pes.step, len(value))
                return self._teams[value]
            if not isinstance(value, SymmetricArray):
                return value
            # Views of one array must stay views of one array.
            slot = value.pointer("").buffer.slot
            if slot not in copies and value.target is not None:
                copies[slot] = copied(value.target).peer_pointers()
            elif slot not in copies:
                copies[slot] = self.pool.array(value.whole().numpy())
            return value.same_view_of(copies[slot])

        kernel = self._modules[module][launcher.kernel.name]
        launch = kernel[tuple(launcher.geometry)].options(
            **vars(launcher.settings) | {"check": True, "trace": False, "reset": ()}
        )
        launch(*map(copied, arguments), **{name: copied(value) for name, value in named.items()})
