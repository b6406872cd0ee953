"""A module's `__device__` and `__constant__` variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.frontend import c_types
from ..compiler.frontend.c_types import ArrayType, CType, ScalarType
from ..compiler.frontend.debug_info import VariableType
from ..errors import ArgumentError, UnknownName
from ..runtime import values
from ..runtime.launch.arguments import Binder
from ..runtime.launch.bindings import Symmetric
from ..runtime.launch.element_types import require_elements
from ..runtime.session import Assignment, Loaded
from ..support.wording import did_you_mean, listed
from ..workers.commands import ReadVariable, WriteVariable
from .per_pe import PerPE

if TYPE_CHECKING:
    from .module import Module


class Variables(Mapping[str, "Variable"]):
    """A module's variables, by name. An unambiguous namespace or function may be left out."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def __getitem__(self, name: str) -> Variable:
        names = list(self)
        found = [name] if name in names else [n for n in names if n.endswith(f"::{name}")]
        if len(found) == 1:
            return Variable(self._module, found[0])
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
        return self._module.loaded_on(self._module.pool.session).executable.variables


class Variable:
    """A `__device__` or `__constant__` variable. Each PE has its own copy.

    That of a binary has no type, and is an array of bytes.
    """

    def __init__(self, module: Module, name: str) -> None:
        self.name = name
        self._module = module

    @property
    def dtype(self) -> np.dtype[Any]:
        return c_types.dtype_of(self._type)

    @property
    def shape(self) -> tuple[int, ...]:
        return c_types.element_of(self._type)[1]

    def numpy(self) -> PerPE:
        """A copy of all PEs' values, with shape `(pes, *shape)`."""
        session, loaded = self._module.pool.session, self._loaded
        with session.turn() as workers:
            session.load(loaded)
            rows = [answers[0] for answers in workers.ask(ReadVariable(loaded.number, self.name))]
        data = np.frombuffer(bytearray().join(rows), self.dtype)
        return data.reshape(len(rows), *self.shape).view(PerPE)

    def set(self, data: Any, pe: int | None = None) -> None:
        """Write to one PE, or to all. It takes what a kernel's parameter of its type would."""
        pool, loaded, what = self._module.pool, self._loaded, f"`{self.name}`"
        if self._declared and self._declared.is_const:
            raise ArgumentError(f"{what} is const, so its value may have been compiled in")
        chosen = range(pool.pes) if pe is None else [values.checked_pe(pe, pool.pes)]
        binder = Binder(pool)
        packed = binder.pack(self._type, self._conformed(binder.plain(data), what), self.name, what)
        for _, binding in packed.pointers:
            if not isinstance(binding, Symmetric):
                raise ArgumentError(
                    f"{what} keeps its addresses from launch to launch, so {binding.name} needs a "
                    "symmetric array. Make one with pool.array(data)."
                )
        arrays = [each.array for _, each in packed.pointers if isinstance(each, Symmetric)]
        with pool.session.turn() as workers:
            pool.session.load(loaded)
            writes = {n: WriteVariable(loaded.number, self.name, packed.on(n)) for n in chosen}
            workers.ask_each([[writes[n]] if n in writes else [] for n in range(pool.pes)])
            for number, write in writes.items():
                assignment = Assignment(write.value, data, arrays)
                (loaded.first or loaded).assigned[self.name, number] = assignment

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self.dtype}{list(self.shape)}>"

    @property
    def _loaded(self) -> Loaded:
        return self._module.loaded_on(self._module.pool.session)

    @property
    def _declared(self) -> VariableType | None:
        loaded = self._loaded
        declared = loaded.program.variable_type(self.name)
        is_right = declared and declared.type.size == loaded.executable.variables[self.name]
        return declared if is_right else None

    @property
    def _type(self) -> CType:
        if declared := self._declared:
            return declared.type
        return ArrayType(
            ScalarType(np.dtype(np.uint8)), self._loaded.executable.variables[self.name]
        )

    def _conformed(self, data: Any, what: str) -> Any:
        """An array must have the variable's dtype, as it must for `SymmetricArray.set`."""
        has_dtype = isinstance(data, np.ndarray | np.generic) and not values.is_literal(data)
        if self._declared is None:
            return _as_bytes(data, self._type.size, what, has_dtype)
        is_array = has_dtype and data.ndim > isinstance(data, PerPE)
        if is_array and not c_types.holds_pointers(self._type):
            require_elements(data.dtype, self._type, what)
            return _as_record(data, self._type.size, self.shape, what)
        return data


def _as_bytes(data: Any, size: int, what: str, has_dtype: bool) -> Any:
    if not has_dtype and not isinstance(data, bytes):
        raise ArgumentError(f"{what} has no type for numbers to take. Pass a NumPy array.")
    return _as_record(data, size, (size,), what) if has_dtype else data


def _as_record(data: Any, size: int, shape: tuple[int, ...], what: str) -> Any:
    """The array's bytes, as one value for each PE or for all."""
    rows = data.shape[: isinstance(data, PerPE)]
    if data.nbytes != size * max(rows, default=1):
        found = data.shape[len(rows) :]
        raise ArgumentError(f"{what} has shape {shape} and {size} bytes, and got shape {found}")
    records = values.raw_bytes(np.asarray(data)).view(f"V{size}")
    return records.view(PerPE) if rows else records[0]
