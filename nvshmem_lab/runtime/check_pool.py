"""Checks a launch on a CPU copy of its arguments, for a pool whose own backend cannot check."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..api.array import SymmetricArray
from ..api.module import Build, Module
from ..api.peer import PeerArray
from ..api.team import Team
from ..compiler.frontend import c_types
from ..compiler.ptx import ptx_text
from ..compiler.ptx.variables import declared_variables
from ..errors import Unsupported
from ..workers.commands import WriteVariable

if TYPE_CHECKING:
    from ..api.kernel import Kernel, Launcher
    from ..api.pool import Pool
    from ..api.variables import Variable


class CpuCheckPool:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._teams: weakref.WeakKeyDictionary[Team, Team] = weakref.WeakKeyDictionary()
        self._modules: weakref.WeakKeyDictionary[Module, Module] = weakref.WeakKeyDictionary()
        self._first_builds: weakref.WeakKeyDictionary[Build, Build] = weakref.WeakKeyDictionary()
        self._arrays: dict[int, SymmetricArray] = {}

    def run(self, launcher: Launcher, arguments: Sequence[Any], named: Mapping[str, Any]) -> None:
        """Raises what the checker finds. The arguments are left as they were."""
        kernel = self._module_for(launcher.kernel.module)[launcher.kernel.name]
        launch = kernel[tuple(launcher.geometry)].options(
            **vars(launcher.settings) | {"check": True, "trace": False, "reset": ()}
        )
        try:
            self._copy_variables(launcher.kernel.module, kernel)
            launch(*self._copied(tuple(arguments)), **self._copied(dict(named)))
        finally:
            self._arrays.clear()

    def _module_for(self, module: Module) -> Module:
        if module not in self._modules:
            pool, first = self.pool, module.first_build
            own_first = self._first_builds.setdefault(first, Build(first.program))
            self._modules[module] = Module(module.program, lambda: pool, own_first)
        return self._modules[module]

    def _copied(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._copied(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            items = [self._copied(item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, Team):
            if value not in self._teams:
                self._teams[value] = self.pool.team(value.pes.start, value.pes.step, len(value))
            return self._teams[value]
        if isinstance(value, PeerArray):
            return PeerArray(self._copied(value.array), value.pes)
        if not isinstance(value, SymmetricArray):
            return value
        # Views of one array must stay views of one array.
        slot = value.pointer("").buffer.slot
        if slot not in self._arrays and value.target is not None:
            self._arrays[slot] = self._copied(value.target).peer_pointers()
        elif slot not in self._arrays:
            self._arrays[slot] = self.pool.array(value.whole().numpy())
        return value.same_view_of(self._arrays[slot])

    def _copy_variables(self, module: Module, kernel: Kernel) -> None:
        loaded, copies = module.loaded_on(module.pool.session), kernel.module.variables
        for (name, pe), assignment in (loaded.first or loaded).assigned.items():
            if name in copies and assignment.arrays == assignment.live_arrays() != []:
                copies[name].set(self._copied(assignment.given), pe)
        for name, variable in module.variables.items():
            declared = loaded.program.variable_type(name)
            if name not in copies or (declared and declared.is_const):
                continue
            data = _bytes_of(variable)
            if declared and c_types.holds_pointers(declared.type):
                _keep_own_addresses(data, _bytes_of(copies[name]), declared.type, name, kernel)
            own = kernel.module.loaded_on(self.pool.session)
            with self.pool.session.turn() as workers:
                self.pool.session.load(own)
                workers.ask_each([[WriteVariable(own.number, name, row.tobytes())] for row in data])


def _bytes_of(variable: Variable) -> Any:
    rows = np.asarray(variable.numpy())
    return rows.reshape(len(rows), -1).view(np.uint8)


def _keep_own_addresses(
    data: Any, own: Any, c_type: c_types.CType, name: str, kernel: Kernel
) -> None:
    """A GPU's address means nothing here. Checked launches have left the CPU's in its place."""
    for leaf in c_types.leaves(c_type):
        if isinstance(leaf.type, c_types.PointerType):
            span = slice(leaf.offset, leaf.offset + leaf.type.size)
            is_set = data[:, span].any(axis=1)
            if (is_set & ~own[:, span].any(axis=1)).any() and _uses(kernel, name):
                raise Unsupported(
                    f"{kernel.name} cannot be checked: {name} holds an address that an unchecked "
                    "launch stored, and the check runs on the CPU, which lacks that memory. "
                    "Check the launch that stores it too, or use backend='cpu'."
                )
            data[is_set, span] = own[is_set, span]


def _uses(kernel: Kernel, name: str) -> bool:
    program = kernel.module.program
    translation = program.portable(program.arch)
    symbols = {each.symbol for each in declared_variables(translation.ptx) if each.name == name}
    return translation.kernels[kernel.name].symbol in ptx_text.reaching(translation.ptx, symbols)
