"""A copy of the data that some steps can change, so that they can run again from the same start."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import Unsupported
from ..support.memory import available_memory
from ..support.notices import warn
from ..support.wording import byte_size
from ..workers.commands import ReadVariable, WriteVariable
from .launch.steps import LaunchStep, Step
from .session import Loaded, Session


class Snapshot:
    """A pool's arrays, and the variables of the steps' modules. Use it within one turn.

    It has every array, since an earlier kernel may have left any one's address in memory.
    """

    def __init__(self, session: Session, steps: Sequence[Step]) -> None:
        self._session = session
        pes = range(session.backend.pes)
        arrays = [each for each in session.heap.arrays() if each.nbytes]
        nbytes = len(pes) * sum(each.nbytes for each in arrays)
        if nbytes > available_memory() // 2:
            raise Unsupported(
                f"running again from the same data takes a copy of the pool's arrays, and there "
                f"is no room for {byte_size(nbytes)}. Free some arrays."
            )
        self._arrays = {each: session.download(each.offset, each.nbytes, pes) for each in arrays}
        builds = dict.fromkeys(step.builds.plain for step in steps if isinstance(step, LaunchStep))
        modules = [build.on(session) for build in builds]
        self._variables = {each: self._read(each) for each in modules if each.executable.variables}
        if any(each.program.unit.words & {"malloc", "new"} for each in self._variables):
            warn(
                "warning: each run starts from the same arrays and variables, but memory from "
                "malloc stays as the run before left it."
            )

    def restore(self) -> None:
        for allocation, rows in self._arrays.items():
            if not allocation.lost_reason:  # the garbage collector may have freed it meanwhile
                self._session.upload(allocation.offset, list(rows))
        for module, values_by_pe in self._variables.items():
            self._session.load(module)
            writes = [
                [WriteVariable(module.number, name, data) for name, data in values.items()]
                for values in values_by_pe
            ]
            self._session.supervisor.ask_each(writes)

    def _read(self, module: Loaded) -> list[dict[str, bytes]]:
        """Each PE's variables, by name."""
        self._session.load(module)
        names = list(module.executable.variables)
        rows = self._session.supervisor.ask(*[ReadVariable(module.number, name) for name in names])
        return [dict(zip(names, row, strict=True)) for row in rows]
