"""What a launch gives back."""

from __future__ import annotations

from collections.abc import Iterator, KeysView, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UnknownName
from ..support.wording import listed
from ..views.arrays.summary import Summary
from .array import SymmetricArray
from .per_pe import PerPE

if TYPE_CHECKING:
    import ipywidgets

    from .trace import Trace


class Result:
    """`result[name]` is an array argument. It displays the values as they were after its launch."""

    def __init__(
        self,
        values: Mapping[str, PerPE | SymmetricArray],
        summary: Summary,
        backend: str,
        trace: Trace | None = None,
    ) -> None:
        self.trace = trace
        self.backend = backend
        self.summary = summary
        self._values = values

    @property
    def stdout(self) -> list[str]:
        """What each PE printed."""
        return list(self.summary.stdout)

    @property
    def elapsed_ms(self) -> PerPE:
        """The kernel's time on each PE, without the barriers around it."""
        return np.array(self.summary.elapsed_ms).view(PerPE)

    def widget(self) -> ipywidgets.Widget:
        """A card for each PE, and the arrays side by side."""
        from ..views.arrays.widgets import result_widget

        return result_widget(self.summary)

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
        return repr(self.summary.table())

    def _repr_html_(self) -> str:
        return self.summary.table()._repr_html_()
