"""How each PE stands, shown while a run is taking long."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from ...backends.contract import Status
from ...support.notices import status_line
from ...support.wording import listed, name_pes
from .wording import Labels, describe


class LiveState:
    """An `Observer`. Its line appears when it is first called, and goes when its block ends."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._line: tuple[contextlib.ExitStack, Callable[[str], None]] | None = None

    def __call__(self, seconds: float, statuses: Mapping[int, Status]) -> None:
        if self._line is None:
            stack = contextlib.ExitStack()
            self._line = stack, stack.enter_context(status_line())
        _, show = self._line
        show(f"{self._labels.title} after {seconds:.0f} s: {_in_one_line(statuses, self._labels)}")

    def __enter__(self) -> LiveState:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._line:
            self._line[0].close()


def _in_one_line(statuses: Mapping[int, Status], labels: Labels) -> str:
    known = {pe: each for pe, each in statuses.items() if each.findings or each.state == "finished"}
    # The excerpts of the source are left for the error, if it comes to one.
    parts = [line for line in describe(known, labels).splitlines() if line.startswith(("PE", "…"))]
    if running := statuses.keys() - known.keys():
        steps = sorted({step for pe in running for step in statuses[pe].steps})
        where = f" {listed(map(labels.name, steps))}" if steps and labels.is_sequence else ""
        parts.insert(
            0, f"{name_pes(running)} {'is' if len(running) == 1 else 'are'} running{where}"
        )
    return "; ".join(parts)
