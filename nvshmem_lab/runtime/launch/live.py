"""How each PE stands, shown while a launch is taking long."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ...backends.contract import Status
from ...compiler.frontend.unit import Unit
from ...support.notices import status_line
from ...support.wording import name_pes
from .outcome import describe


class LiveState(contextlib.ExitStack):
    """An `Observer`. Its line appears when it is first called, and goes when its block ends."""

    def __init__(self, title: str, unit: Unit) -> None:
        super().__init__()
        self._title, self._unit = title, unit
        self._show: Callable[[str], None] | None = None

    def __call__(self, seconds: float, statuses: Mapping[int, Status]) -> None:
        if self._show is None:
            self._show = self.enter_context(status_line())
        self._show(f"{self._title} after {seconds:.0f} s: {_in_one_line(statuses, self._unit)}")


def _in_one_line(statuses: Mapping[int, Status], unit: Unit) -> str:
    known = {pe: each for pe, each in statuses.items() if each.findings or each.state == "finished"}
    # The excerpts of the source are left for the error, if it comes to one.
    parts = [line for line in describe(known, unit).splitlines() if line.startswith(("PE", "…"))]
    if running := statuses.keys() - known.keys():
        parts.insert(0, f"{name_pes(running)} {'is' if len(running) == 1 else 'are'} running")
    return "; ".join(parts)
