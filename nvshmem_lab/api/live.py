"""How each PE stands, shown while a launch is taking long."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ..backends.contract import Status
from ..compiler.unit import Unit
from ..support.notices import status_line
from ..support.wording import name_pes
from .failures import describe
from .supervisor import Observer


def live_state(title: str, unit: Unit, stack: contextlib.ExitStack) -> Observer:
    """The line appears when the observer is first called, and goes with the stack."""
    lines: list[Callable[[str], None]] = []

    def observe(seconds: float, statuses: Mapping[int, Status]) -> None:
        if not lines:
            lines.append(stack.enter_context(status_line()))
        lines[0](f"{title} after {seconds:.0f} s: {_in_one_line(statuses, unit)}")

    return observe


def _in_one_line(statuses: Mapping[int, Status], unit: Unit) -> str:
    known = {pe: each for pe, each in statuses.items() if each.findings or each.state == "finished"}
    # The excerpts of the source are left for the error, if it comes to one.
    parts = [line for line in describe(known, unit).splitlines() if line.startswith(("PE", "…"))]
    if running := statuses.keys() - known.keys():
        parts.insert(0, f"{name_pes(running)} {'is' if len(running) == 1 else 'are'} running")
    return "; ".join(parts)
