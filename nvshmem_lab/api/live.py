"""How each PE stands, shown while a launch is taking long."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from ..backends.contract import Status
from ..compiler.unit import Unit
from ..support.notices import status_line
from ..support.wording import name_pes
from .failures import describe
from .supervisor import Observer


@contextlib.contextmanager
def live_state(title: str, unit: Unit) -> Iterator[Observer]:
    with status_line() as show:
        yield lambda seconds, statuses: show(
            f"{title} after {seconds:.0f} s: {_in_one_line(statuses, unit)}"
        )


def _in_one_line(statuses: Mapping[int, Status], unit: Unit) -> str:
    known = {pe: each for pe, each in statuses.items() if each.findings or each.state == "finished"}
    # The excerpts of the source are left for the error, if it comes to one.
    parts = [line for line in describe(known, unit).splitlines() if line.startswith(("PE", "…"))]
    if running := statuses.keys() - known.keys():
        parts.insert(0, f"{name_pes(running)} {'is' if len(running) == 1 else 'are'} running")
    return "; ".join(parts)
