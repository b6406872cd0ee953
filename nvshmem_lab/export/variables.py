"""Gives an exported program's `__device__` and `__constant__` variables their present values."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..compiler.frontend import c_types
from ..compiler.ptx import ptx_text
from ..errors import Unsupported
from ..runtime.builds import Build
from ..runtime.launch.bindings import Binding, Packed
from ..runtime.launch.steps import LaunchStep
from ..runtime.session import Loaded, Session
from ..runtime.variables import ModuleVariable
from ..support.wording import pes_by_value
from .binding import ExportBinder
from .data import ProgramData
from .device_code import ModuleCode


def set_variables(launches: Sequence[LaunchStep], code: ModuleCode, data: ProgramData) -> None:
    """Those that these launches of one source use, where they are no longer as it defines them."""
    session, seen = launches[0].session, set()
    for build in dict.fromkeys(step.builds.plain for step in launches):
        kernels = {step.signature.name for step in launches if step.builds.plain is build}
        names = [name for name in _used(build, kernels) if name not in seen]
        seen.update(names)
        if names:
            module, fresh = build.on(session), Build(build.program).on(session)
            for name in names:
                if name in module.executable.variables:
                    data.setup.extend(list(_settings(session, module, fresh, name, code, data)))


def _used(build: Build, kernels: set[str]) -> list[str]:
    program = build.program
    symbols = {program.symbol(name) for name in kernels}
    variables = program.variables
    if any(each.holds_addresses for each in variables):  # any may be reached through another
        return [each.name for each in variables]
    return [
        each.name for each in variables if symbols & ptx_text.reaching(program.ptx, {each.symbol})
    ]


def _settings(
    session: Session, module: Loaded, fresh: Loaded, name: str, code: ModuleCode, data: ProgramData
) -> Iterator[str]:
    """`fresh` is another load of the module, which no kernel has changed."""
    variable, initial = (ModuleVariable(session, each, name) for each in (module, fresh))
    if variable.is_const:
        return
    everyone, assigned = range(session.backend.pes), (module.first or module).assigned
    given = {pe: each for pe in everyone if (each := assigned.get((name, pe))) and each.is_live}
    rows, addresses = variable.read_bytes(), _address_bytes(variable.type)
    defined = initial.read_bytes()
    has_own_addresses = defined[:, addresses].any()
    is_as_defined = not given and np.array_equal(rows[:, ~addresses], defined[:, ~addresses])
    # The addresses in a definition differ from load to load.
    if is_as_defined and (has_own_addresses or not rows[:, addresses].any()):
        return
    if "(" in code.qualified(name):
        raise Unsupported(
            f"this cannot be exported: an earlier launch changed {name}, and host code cannot set "
            "a function's static variable. Compile the source again, and export before launching."
        )
    for pe, assignment in given.items():
        initial.assign(assignment.given, [pe])
    is_known = np.array_equal(rows[:, addresses], initial.read_bytes()[:, addresses])
    if not is_known or (has_own_addresses and len(given) < len(everyone)):
        raise Unsupported(
            f"this cannot be exported: {name} holds an address that was not set from Python, or "
            f"whose array is gone. Set it with module.variables[{name!r}].set(…)."
        )
    rows[:, addresses] = 0
    statements = []
    for pe in everyone:
        pointers: Sequence[tuple[int, Binding]] = ()
        if pe in given and not isinstance(given[pe].given, np.ndarray | np.generic | bytes):
            binder = ExportBinder(session)
            pointers = tuple(binder.pack(variable.type, given[pe].given, name, name).pointers)
        contents = data.bytes_of(name, Packed(rows, pointers), variable.type)
        statements.append(f"host::set_variable({code.qualified(name)}, {contents});")
    pes_of = pes_by_value(enumerate(statements))
    for statement, pes in pes_of.items():
        condition = " || ".join(f"nvshmem_my_pe() == {pe}" for pe in pes)
        guarded = f"if ({condition})\n{textwrap.indent(statement, '    ')}"
        yield statement if len(pes_of) == 1 else guarded


def _address_bytes(c_type: c_types.CType) -> NDArray[np.bool_]:
    """A mask of the bytes that are part of a pointer."""
    mask = np.zeros(c_type.size, bool)
    for leaf in c_types.leaves(c_type) if c_types.holds_pointers(c_type) else ():
        if c_types.holds_pointers(leaf.type):
            mask[leaf.offset : leaf.offset + leaf.type.size] = True
    return mask
