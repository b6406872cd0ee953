"""A module's `__device__` and `__constant__` variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import UnknownName
from ..runtime import values
from ..runtime.builds import Build
from ..runtime.variables import ModuleVariable
from ..support.wording import did_you_mean, listed
from .handles import PoolHandle
from .per_pe import PerPE
from .records import Records


class Variable:
    """A `__device__` or `__constant__` variable. Each PE has its own copy.

    That of a binary has no type, and is an array of bytes.
    """

    def __init__(self, build: Build, get_pool: Callable[[], PoolHandle], name: str) -> None:
        self.name = name
        self._build, self._get_pool = build, get_pool

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._on_pool().dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._on_pool().shape

    def numpy(self) -> PerPE:
        """A copy of all PEs' values, with shape `(pes, *shape)`."""
        variable = self._on_pool()
        rows = variable.read_bytes()
        return rows.reshape(-1).view(variable.dtype).reshape(len(rows), *variable.shape).view(PerPE)

    def set(self, data: Any, pe: int | None = None) -> None:
        """Write to one PE, or to all. It takes what a kernel's parameter of its type would."""
        pes = self._get_pool()._session.backend.pes
        chosen = range(pes) if pe is None else [values.checked_pe(pe, pes)]
        self._on_pool().assign(Records().of(data), chosen)

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self.dtype}{list(self.shape)}>"

    def _on_pool(self) -> ModuleVariable:
        session = self._get_pool()._session
        return ModuleVariable(session, self._build.on(session), self.name)


class Variables(Mapping[str, Variable]):
    """A module's variables, by name. An unambiguous namespace or function may be left out."""

    def __init__(self, build: Build, get_pool: Callable[[], PoolHandle]) -> None:
        self._build, self._get_pool = build, get_pool

    def __getitem__(self, name: str) -> Variable:
        names = list(self)
        found = [name] if name in names else [n for n in names if n.endswith(f"::{name}")]
        if len(found) == 1:
            return Variable(self._build, self._get_pool, found[0])
        if found:
            raise UnknownName(f"{name} could be {listed(found, 'or')}")
        advice = did_you_mean(str(name), names) or f"The variables are: {listed(names)}."
        raise UnknownName(f"there is no variable named {name!r}. {advice}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<variables: {listed(self)}>"

    @property
    def _sizes(self) -> Mapping[str, int]:
        return self._build.on(self._get_pool()._session).executable.variables
