"""How long a kernel takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..backends.contract import DeviceInfo
from ..errors import Finding
from ..support.compatibility import KeepsReleasedNames
from ..support.wording import count, listed
from ..views.arrays.summary import Summary
from ..views.common.tables import Table, duration
from .per_pe import PerPE
from .result import Result


class Timing(KeepsReleasedNames):
    """The kernel's time on each PE in each repeat. `samples_ms` has shape `(pes, repeats)`.

    `findings` are the warnings of the check that came first, if there was one.
    """

    def __init__(
        self,
        launch: str,
        samples_ms: PerPE,
        devices: Sequence[DeviceInfo],
        findings: Sequence[Finding] = (),
    ) -> None:
        self.findings = list(findings)
        self.launch = launch
        self.samples_ms = samples_ms
        self._devices = devices

    @classmethod
    def _of(cls, run: Callable[[], Result], warmup: int, repeats: int) -> Timing:
        summaries = [run()._summary for _ in range(warmup + repeats)][warmup:]
        return cls._measured(summaries[-1], [summary.elapsed_ms for summary in summaries])

    @classmethod
    def _measured(
        cls, last: Summary, samples: list[Sequence[float]], findings: Sequence[Finding] = ()
    ) -> Timing:
        return cls(last.launch, np.array(samples).T.copy().view(PerPE), last.devices, findings)

    @property
    def medians_ms(self) -> PerPE:
        """Each PE's median."""
        return np.median(np.asarray(self.samples_ms), axis=1).view(PerPE)

    @property
    def spread_ms(self) -> PerPE:
        """Each PE's interquartile range."""
        low, high = np.percentile(np.asarray(self.samples_ms), [25, 75], axis=1)
        return np.asarray(high - low).view(PerPE)

    @property
    def slowest_pe(self) -> int:
        return int(np.argmax(np.asarray(self.medians_ms)))

    @property
    def median_ms(self) -> float:
        """The slowest PE's median, since nothing is done until that one is."""
        return float(self.medians_ms[self.slowest_pe])

    @property
    def label(self) -> str:
        """Where it was timed, and what that leaves out."""
        names = listed(dict.fromkeys(device.name for device in self._devices))
        caveat = next((device.caveat for device in self._devices if device.caveat), "")
        return f"Timed on {names}. {caveat}".strip()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        pes, repeats = self.samples_ms.shape
        samples = np.asarray(self.samples_ms)
        columns = zip(
            self.medians_ms, self.spread_ms, samples.min(axis=1), samples.max(axis=1), strict=True
        )
        return Table(
            self.launch,
            f"takes {duration(self.median_ms)} on the slowest of {count(pes, 'PE')}, "
            f"the median of {count(repeats, 'repeat')}",
            ["PE", "median", "spread", "least", "most"],
            [[str(pe), *map(duration, times)] for pe, times in enumerate(columns)],
            [self.label],
        )
