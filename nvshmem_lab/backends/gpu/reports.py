"""Puts what the wrappers recorded of a fault or of waiting threads into words."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from ...compiler.device_api import COMPARISONS, SIGNAL_OPERATORS, Call, primitive_of
from ...compiler.sites import Site
from ...errors import FaultKind
from ...support.wording import count, listed
from ..contract import Finding, Launch, Place, Pointer
from ..phrases import comparison_text, invalid_team_text, thread_text
from .records import Alarm, Problem, Waiters

_CHOICES: dict[int, tuple[FaultKind, str, str, Mapping[str, int]]] = {
    Problem.INVALID_SIGNAL: (
        "invalid-operator",
        "a signal operator",
        "NVSHMEM_SIGNAL_",
        SIGNAL_OPERATORS,
    ),
    Problem.INVALID_COMPARISON: ("invalid-operator", "a comparison", "NVSHMEM_CMP_", COMPARISONS),
}


class Reporter:
    """`address_of` takes an offset in the heap."""

    def __init__(
        self, launch: Launch, sites: Sequence[Site], pes: int, address_of: Callable[[int], int]
    ) -> None:
        self._launch, self._sites, self._pes, self._address_of = launch, sites, pes, address_of

    def is_in_collective(self, waiters: Waiters) -> bool:
        return self._call(waiters.site).family.is_collective

    def waiting(self, waiters: Waiters) -> Finding:
        threads = self._thread(waiters.first)
        if waiters.threads > 1:
            threads += f" and {waiters.threads - 1} more"
        is_alone = math.prod(self._launch.grid + self._launch.block) == 1
        places = self._places(waiters.site)
        return Finding(None, self._wait_text(waiters), places, "" if is_alone else threads)

    def fault(self, alarm: Alarm) -> Finding:
        return Finding(*self._problem(alarm), self._places(alarm.site), self._thread(alarm.thread))

    def _wait_text(self, waiters: Waiters) -> str:
        if self.is_in_collective(waiters):
            return "waits in a barrier or collective"
        call = self._call(waiters.site)
        text = comparison_text(
            self._element(waiters.address) or f"address {waiters.address:#x}",
            waiters.comparison,
            waiters.wanted,
            waiters.seen,
            call.element.size,
            call.element.kind == "i",
        )
        takes_any = call.variant.startswith(("any", "some"))
        return f"{text}, or for another of its set" if takes_any else text

    def _problem(self, alarm: Alarm) -> tuple[FaultKind, str]:
        if alarm.problem == Problem.INVALID_PE:
            is_root = self._call(alarm.site).family.is_collective
            known = (
                "which is not in the team" if is_root else f"and the PEs are 0 to {self._pes - 1}"
            )
            return "invalid-pe", f"names PE {alarm.value}, {known}"
        if alarm.problem == Problem.INVALID_TEAM:
            return "invalid-pe", invalid_team_text(alarm.value)
        if alarm.problem in _CHOICES:
            kind, what, prefix, choices = _CHOICES[alarm.problem]
            names = (f"{prefix}{name} ({value})" for name, value in choices.items() if value >= 0)
            return kind, f"passes {alarm.value} as {what}, which must be {listed(names, 'or')}"
        return "not-symmetric", self._not_symmetric(alarm)

    def _not_symmetric(self, alarm: Alarm) -> str:
        verb = "reads" if alarm.problem == Problem.BAD_READ else "writes"
        touch = f"{verb} {count(alarm.nbytes, 'byte')} at"
        peer = f" on PE {alarm.value}" if alarm.value >= 0 else ""
        if element := self._element(alarm.address):
            return f"{touch} {element}{peer}, which runs past the end of the symmetric heap"
        return (
            f"{touch} address {alarm.address:#x}{peer}, which is not symmetric. "
            "Use an array passed to the kernel."
        )

    def _element(self, address: int) -> str:
        """Empty unless the address is in an array that was passed to the kernel."""
        views = [
            (offset - pointer.start, pointer)
            for pointer in self._launch.arguments
            if isinstance(pointer, Pointer)
            for offset in [address - self._address_of(pointer.buffer.offset)]
            if 0 <= offset < pointer.buffer.nbytes
        ]
        if not views:
            return ""
        distance, view = min(views, key=lambda each: (each[0] < 0, abs(each[0])))
        index, rest = divmod(distance, view.itemsize)
        return f"byte {distance} of {view.name}" if rest else f"{view.name}[{index}]"

    def _thread(self, number: int) -> str:
        block, index = divmod(number, math.prod(self._launch.block))
        width, height, _ = self._launch.grid
        position = (block % width, block // width % height, block // (width * height))
        return thread_text(position, index, self._launch)

    def _call(self, site: int) -> Call:
        call = primitive_of(self._sites[site - 1].symbol)
        assert call
        return call

    def _places(self, site: int) -> tuple[Place, ...]:
        _, file, line = self._sites[site - 1]
        return (Place(file, line),) if line else ()
