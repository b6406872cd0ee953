"""Checks what was passed for each parameter, before any PE runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...compiler.frontend import c_types
from ...compiler.frontend.c_types import ArrayType, CType, PointerType, ScalarType, StructType
from ...compiler.frontend.signatures import Parameter, Signature
from ...errors import ArgumentError
from ...support.wording import count, did_you_mean
from .. import values
from ..arrays import HeapArray, PeerAddress, TiledArray
from ..session import Session
from ..teams import PoolTeam
from ..tensor_maps import MAP_BYTES
from ..values import PeRows
from . import tile_arrays
from .bindings import (
    AddressTable,
    Binding,
    ByValue,
    ByValueWithAddresses,
    Copied,
    Omitted,
    Packed,
    Scratch,
    Symmetric,
    Tiled,
)
from .element_types import require_elements, takes_any_array
from .packing import Packer


def can_be_omitted(parameter: Parameter) -> bool:
    is_typed = parameter.dtype is not None and not parameter.layout
    return parameter.is_pointer and not parameter.is_const and is_typed


def what_to_pass(parameter: Parameter) -> str:
    dtype = parameter.dtype
    if dtype is None and not parameter.is_pointer:
        scalar = "a NumPy scalar of that size"
        return f"any array, or {scalar}" if parameter.may_be_pointer else scalar
    if isinstance(parameter.type, PointerType):
        return "a list of arrays"
    kind = "any" if dtype is None else "record" if dtype.type is np.void else dtype.name
    if parameter.is_pointer:
        return f"{kind} array, or nothing" if can_be_omitted(parameter) else f"{kind} array"
    if isinstance(parameter.type, StructType):
        return "a tuple, a dict or a record"
    return kind if parameter.lanes == 1 else f"{parameter.lanes} of {kind}"


def by_name(
    kernel: Signature, positional: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    names = [parameter.name for parameter in kernel.parameters]
    if len(positional) > len(names):
        raise ArgumentError(
            f"{kernel} takes {count(len(names), 'argument')}, not {len(positional)}"
        )
    given = dict(zip(names, positional, strict=False))
    for name, value in named.items():
        if name not in names:
            advice = did_you_mean(name, names) or f"If it is an option, use .options({name}=…)."
            raise ArgumentError(f"{kernel} has no parameter {name!r}. {advice}")
        if name in given:
            raise ArgumentError(f"{kernel} got {name!r} twice: by position and by name")
        given[name] = value
    return given


class Binder:
    """Makes the binding for one value, and for each array that the value points to."""

    def __init__(self, session: Session) -> None:
        self._session, self._pes = session, session.backend.pes
        self.has_met_team = False

    def arguments(
        self, kernel: Signature, given: Mapping[str, Any], threads: int, blocks: int = 1
    ) -> list[Binding]:
        """A binding for each value that the kernel's code takes, from its arguments by name."""
        bindings: list[Binding] = []
        for parameter in kernel.parameters:
            what = f"{kernel.name}: `{parameter}`"
            if parameter.name not in given:
                bindings.append(_omitted(parameter, threads, what))
                continue
            value = given[parameter.name]
            bindings.append(self.parameter(parameter, self.plain(value), what))
            if isinstance(value, PoolTeam):  # its handles depend on the backend
                bindings[-1].column = None
            if parameter.layout:
                measures = tile_arrays.measures(parameter.layout, value, what)
                bindings += [ByValue(parameter.name, [each] * self._pes) for each in measures]
        if kernel.language == "cuTile":
            tile_arrays.refuse_overlaps(kernel, given)
        return bindings + [Scratch(nbytes * blocks) for nbytes in kernel.scratch]

    def plain(self, value: Any) -> Any:
        """A team as its handles. Anything else comes back as it is."""
        if not isinstance(value, PoolTeam):
            return value
        if value.session is not self._session:
            raise ArgumentError(f"{value} belongs to another pool, or to one that was replaced")
        self.has_met_team = True
        return value.handles

    def parameter(self, parameter: Parameter, value: Any, what: str) -> Binding:
        name, c_type = parameter.name, parameter.type
        if c_type is None and parameter.dtype is not None:
            c_type = ScalarType(parameter.dtype)
        if isinstance(value, TiledArray):
            return self._tensor_map(parameter, value, what)
        if parameter.is_reference:
            return self._reference(value, c_type, name, what)
        if parameter.is_pointer or (parameter.may_be_pointer and _is_address(value)):
            if value is None:
                return ByValue(name, [bytes(8)] * self._pes)
            if parameter.layout and c_type and not values.is_literal(value):
                require_elements(value.dtype, c_type, what)  # its extents count elements
            return self._pointer(value, c_type, name, what)
        if isinstance(value, HeapArray | PeerAddress):
            raise ArgumentError(f"{what} is not a pointer, and got a SymmetricArray")
        if c_type is None:
            return self._untyped_value(parameter, value, what)
        if parameter.c_type == "dim3":
            value = _with_three_sizes(value)
        return self._value(c_type, value, name, what)

    def pack(self, c_type: CType, value: Any, name: str, what: str) -> Packed:
        return Packer(name, what, self._pes, self._pointer, self.plain).pack(c_type, value)

    def _value(self, c_type: CType, value: Any, name: str, what: str) -> Binding:
        if isinstance(c_type, ScalarType) and not c_type.is_enum:
            if isinstance(value, int | float):  # the commonest case, so it skips the packer
                return ByValue(name, [values.number_bytes(value, c_type.dtype, what)] * self._pes)
            if isinstance(value, list | tuple | range) and c_type.dtype.type is not np.void:
                raise ArgumentError(
                    f"{what} needs one value, not a {type(value).__name__} of {len(value)}. To "
                    "give each PE its own, use nl.per_pe."
                )
        packed = self.pack(c_type, value, name, what)
        if packed.pointers:
            return ByValueWithAddresses(name, packed)
        shown = None if packed.is_uniform else _elements(packed, c_type)
        return ByValue(name, [row.tobytes() for row in packed.rows], shown)

    def _tensor_map(self, parameter: Parameter, value: TiledArray, what: str) -> Binding:
        """A tensor map by value, or in a copy on the heap for a pointer or a reference."""
        name, byte = parameter.name, ScalarType(np.dtype(np.uint8))
        is_indirect = parameter.is_pointer or parameter.is_reference
        c_type = parameter.type or ArrayType(byte, MAP_BYTES if is_indirect else parameter.size)
        packed = self.pack(c_type, value, name, what)
        if is_indirect:
            return AddressTable(f"{name}'s map", (MAP_BYTES,), byte.dtype, packed)
        ((_, binding),) = packed.pointers
        return binding

    def _untyped_value(self, parameter: Parameter, value: Any, what: str) -> Binding:
        """A binary tells only its parameters' sizes."""
        is_per_pe = isinstance(value, PeRows)
        if is_per_pe and values.is_literal(value):
            raise ArgumentError(f"{what} has no type for numbers to take. Give nl.per_pe a dtype.")
        if not isinstance(value, np.generic | np.ndarray):
            raise _needs_numpy_scalar(parameter, f"a Python {type(value).__name__}", what)
        rows = values.rows_for(np.asarray(value), is_per_pe, self._pes, what)
        if rows.shape[1:] == (1,):  # an earlier launch's output, with one thread
            rows = rows[:, 0]
        if rows[0].nbytes != parameter.size:
            raise _needs_numpy_scalar(parameter, f"{rows[0].nbytes} bytes of {rows.dtype}", what)
        shown = np.array(rows) if is_per_pe else None
        return ByValue(parameter.name, [row.tobytes() for row in rows], shown)

    def _reference(self, value: Any, target: CType | None, name: str, what: str) -> Binding:
        """An array gives its first element, and any other value is copied to the heap."""
        if value is None:
            raise ArgumentError(f"{what} is a reference, so it cannot be None")
        is_array = _is_address(value) and not isinstance(value, tuple)
        if is_array and 0 in getattr(value, "shape", (len(value),) if _is_list(value) else ()):
            raise ArgumentError(f"{what} refers to an array's first element, and this has none")
        if is_array and not isinstance(target, PointerType):
            return self._pointer(value, target, name, what)
        if target is None:
            raise ArgumentError(f"{what} has no type for a value to take. Pass a NumPy array.")
        if isinstance(target, PointerType) and getattr(value, "dtype", None) == c_types.ADDRESS:
            return self._pointer(value, target, name, what)
        return self._objects(ArrayType(target, 1), [value], name, what)

    def _pointer(self, value: Any, target: CType | None, name: str, what: str) -> Binding:
        if isinstance(value, HeapArray | PeerAddress):
            return self._symmetric(value, target, name, what)
        if isinstance(value, TiledArray) and target is None:
            self._symmetric(value.array, None, name, what)  # raises if it is another pool's
            return Tiled(name, value)
        if isinstance(value, bytes | bytearray):
            value = np.frombuffer(value, np.uint8)
        if isinstance(value, np.ndarray) and not values.is_literal(value):
            if target is not None and not takes_any_array(target):
                require_elements(value.dtype, target, what)
            return self._copied(np.asarray(value, values.as_dtype(value.dtype)), value, name, what)
        element = target and c_types.element_of(target)[0]
        if isinstance(element, StructType) and isinstance(value, list | tuple | Mapping):
            return self._objects(_nested(element, value, what), value, name, what)
        if not _is_list(value) and not isinstance(value, np.ndarray):
            raise ArgumentError(f"{what} needs an array or a list, not {type(value).__name__}")
        kinds = _types_in(value) if _is_list(value) else set()
        has_arrays = HeapArray in kinds or PeerAddress in kinds
        if _is_list(value) and (isinstance(element, PointerType) or (has_arrays and not target)):
            return self._objects(
                ArrayType(element or PointerType(None), len(value)), value, name, what
            )
        if has_arrays:
            raise ArgumentError(
                f"{what} points to data, and got a list of arrays. For a table of their addresses, "
                "declare a pointer to pointers."
            )
        if any(issubclass(kind, PeRows) for kind in kinds):
            raise ArgumentError(
                f"{what} got a PerPE inside a list. To give each PE its own list, pass "
                "nl.per_pe of the lists."
            )
        if target is None:
            raise ArgumentError(
                f"{what} has no element type for a list to take. Pass a NumPy array."
            )
        return self._copied(_numbers(value, target, what), value, name, what)

    def _symmetric(
        self, value: HeapArray | PeerAddress, target: CType | None, name: str, what: str
    ) -> Binding:
        binding = Symmetric(name, value)  # raises if the array is gone
        if binding.array.session is not self._session:
            raise ArgumentError(f"{what} got an array of another pool. Pass its .numpy() instead.")
        if target is None or takes_any_array(target):
            return binding
        if binding.array.is_peer_table and c_types.dtype_of(target) != c_types.ADDRESS:
            raise ArgumentError(
                f"{what} points to data, and got a table of addresses. Declare a pointer to "
                "pointers, or pass x.peer(pe) for one peer's data."
            )
        require_elements(value.dtype, target, what, is_symmetric=True)
        return binding

    def _copied(self, array: values.Array, given: Any, name: str, what: str) -> Binding:
        return Copied(name, values.rows_for(array, isinstance(given, PeRows), self._pes, what))

    def _objects(self, c_type: CType, value: Any, name: str, what: str) -> Binding:
        """A copy that has to be laid out first: structs, or a table of addresses."""
        packed = self.pack(c_type, value, name, what)
        if packed.pointers:
            return AddressTable(
                name, c_types.element_of(c_type)[1], c_types.dtype_of(c_type), packed
            )
        return Copied(name, _elements(packed, c_type))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range)


def _is_address(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > isinstance(value, PeRows)
    return value is None or _is_list(value) or isinstance(value, HeapArray | PeerAddress | bytes)


def _types_in(items: Any) -> set[type]:
    """The types of a list's items, at any depth."""
    kinds = set(map(type, items))
    if list in kinds or tuple in kinds:
        kinds.update(*(_types_in(each) for each in items if type(each) in (list, tuple)))
    return kinds


def _nested(struct: StructType, value: Any, what: str) -> CType:
    """The type of a list of structs, at any depth. A tuple is one struct."""
    if not isinstance(value, list) and not (isinstance(value, np.ndarray) and value.ndim):
        return struct
    elements = {_nested(struct, item, what) for item in value} or {struct}
    if len(elements) > 1:
        raise ArgumentError(f"{what}: the lists have different lengths")
    return ArrayType(elements.pop(), len(value))


def _numbers(value: Any, target: CType, what: str) -> values.Array:
    """Python's numbers, as the elements that a pointer needs."""
    dtype = c_types.dtype_of(target)
    is_pair = isinstance(target, ArrayType) and target.length == 2 and dtype.char in "fd"
    if is_pair and any(isinstance(item, complex) for item in np.array(value, object).flat):
        dtype = np.dtype(dtype.char.upper())
    return values.converted(value, dtype, what)


def _elements(packed: Packed, c_type: CType) -> values.Array:
    """The packed bytes as an array of shape `(pes, *shape)`."""
    dtype, shape = c_types.dtype_of(c_type), c_types.element_of(c_type)[1]
    rows = packed.rows[:1] if packed.is_uniform else packed.rows
    array = np.frombuffer(bytearray(rows.tobytes()), dtype).reshape(len(rows), *shape)
    return np.broadcast_to(array, (len(packed.rows), *shape)) if packed.is_uniform else array


def _with_three_sizes(value: Any) -> Any:
    """As dim3's constructor, which takes 1 for a size that is left out."""
    sizes = [value] if values.is_integer(value) else value
    return (*sizes, 1, 1)[:3] if isinstance(sizes, list | tuple) and 0 < len(sizes) < 3 else value


def _needs_numpy_scalar(parameter: Parameter, found: str, what: str) -> ArgumentError:
    bits = 8 * parameter.size
    examples = f", such as np.int{bits}(…) or np.float{bits}(…)" if bits in (16, 32, 64) else ""
    return ArgumentError(
        f"{what} needs a NumPy scalar of {parameter.size} bytes{examples}, and got {found}. A "
        "binary does not tell its parameters' types, so pass the one that its source declares."
    )


def _omitted(parameter: Parameter, threads: int, what: str) -> Binding:
    if parameter.dtype is None or not can_be_omitted(parameter):
        raise ArgumentError(
            f"{what} is missing. Only a typed, non-const pointer may be left out, to get an output."
        )
    elements = 1 if parameter.is_reference else threads
    shape = (elements,) if parameter.lanes == 1 else (elements, parameter.lanes)
    return Omitted(parameter.name, shape, parameter.dtype)
