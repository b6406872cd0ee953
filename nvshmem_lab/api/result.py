"""What a launch gives back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, KeysView, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Finding, UnknownName
from ..runtime.launch.execution import RunRecord
from ..support.compatibility import KeepsReleasedNames
from ..support.wording import listed
from ..views.arrays.summary import Summary
from .array import SymmetricArray
from .per_pe import PerPE
from .records import Records
from .trace import Trace

if TYPE_CHECKING:
    import ipywidgets


class Result(KeepsReleasedNames):
    """What a launch or a sequence gave. `result[name]` is an array argument.

    It displays the values as they were when the run ended. `findings` are a check's warnings.
    """

    def __init__(
        self,
        values: Mapping[str, PerPE | SymmetricArray],
        summary: Summary,
        backend: str,
        trace: Trace | None = None,
        findings: Iterable[Finding] = (),
    ) -> None:
        self.findings = list(findings)
        self.trace = trace
        self.backend = backend
        self._summary = summary
        self._values = values

    @classmethod
    def _of(cls, record: RunRecord, records: Records, backend: str) -> Result:
        values = {name: records.back(value) for name, value in record.values.items()}
        trace = Trace(record.trace) if record.trace else None
        return cls(values, record.summary, backend, trace, record.findings)

    @property
    def stdout(self) -> list[str]:
        """What each PE printed."""
        return list(self._summary.stdout)

    @property
    def elapsed_ms(self) -> PerPE:
        """The kernel's time on each PE, without the barriers around it."""
        return np.array(self._summary.elapsed_ms).view(PerPE)

    def widget(self) -> ipywidgets.Widget:
        """A card for each PE, and the arrays side by side."""
        from ..views.arrays.widgets import result_widget

        return result_widget(self._summary)

    def keys(self) -> KeysView[str]:
        return self._values.keys()

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise UnknownName(f"the result has no array {name!r}. It has: {listed(self._values)}.")
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._values)

    def __repr__(self) -> str:
        return repr(self._summary.table())

    def _repr_html_(self) -> str:
        return self._summary.table()._repr_html_()
