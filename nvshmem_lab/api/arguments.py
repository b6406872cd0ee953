"""Checks what was passed for each parameter, before any PE runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.signatures import Parameter, Signature
from ..errors import ArgumentError
from ..support.wording import count, did_you_mean
from . import tile_arrays, values
from .array import SymmetricArray
from .bindings import Binding, Copied, Output, Resident, Scratch, Value
from .foreign import from_foreign
from .per_pe import PerPE
from .team import Team
from .values import Array

if TYPE_CHECKING:
    from .pool import Pool


def bind(
    kernel: Signature,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    pool: Pool,
    threads: int,
    blocks: int = 1,
) -> list[Binding]:
    passed = by_name(kernel, positional, named)
    given = {name: plain(value, pool) for name, value in passed.items()}
    bindings: list[Binding] = []
    for parameter in kernel.parameters:
        what = f"{kernel.name}: `{parameter}`"
        if parameter.name not in given:
            bindings.append(_omitted(parameter, threads, what))
            continue
        value = given[parameter.name]
        if parameter.is_pointer or (parameter.may_be_pointer and _is_address(value)):
            bindings.append(_pointer(parameter, value, pool, what))
        else:
            bindings.append(_scalar(parameter, value, pool.pes, what))
        if isinstance(passed[parameter.name], Team):  # its handles depend on the backend
            bindings[-1].column = None
        if parameter.layout:
            measures = tile_arrays.measures(parameter.layout, value, what)
            bindings += [Value(parameter.name, [each] * pool.pes) for each in measures]
    tile_arrays.refuse_overlaps(kernel, given)
    return bindings + [Scratch(nbytes * blocks) for nbytes in kernel.scratch]


def plain(value: Any, pool: Pool) -> Any:
    """A team as its handles, and another library's array as NumPy's."""
    if not isinstance(value, Team):
        return from_foreign(value)
    if value.pool is not pool:
        raise ArgumentError(f"{value} belongs to another pool, or to one that was replaced")
    return value.handles


def can_be_omitted(parameter: Parameter) -> bool:
    is_typed = parameter.dtype is not None and not parameter.layout
    return parameter.is_pointer and not parameter.is_const and is_typed


def what_to_pass(parameter: Parameter) -> str:
    dtype = parameter.dtype
    if dtype is None and not parameter.is_pointer:
        return "any array, or " * parameter.may_be_pointer + "a NumPy scalar of that size"
    kind = "any" if dtype is None else "record" if dtype.type is np.void else dtype.name
    if parameter.is_pointer:
        return f"{kind} array" + ", or nothing" * can_be_omitted(parameter)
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
            advice = did_you_mean(name, names)
            if name in ("timeout", "check", "trace"):
                advice = f"Options go in .options({name}=…)."
            raise ArgumentError(f"{kernel} has no parameter {name!r}. {advice}".strip())
        if name in given:
            raise ArgumentError(f"{kernel} got {name!r} twice: by position and by name")
        given[name] = value
    return given


def _is_address(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > isinstance(value, PerPE)
    return value is None or isinstance(value, SymmetricArray | list | tuple | range | bytes)


def _omitted(parameter: Parameter, threads: int, what: str) -> Binding:
    if parameter.dtype is None or not can_be_omitted(parameter):
        raise ArgumentError(
            f"{what} is missing. Only a typed, non-const pointer may be left out, to get an output."
        )
    shape = (threads,) if parameter.lanes == 1 else (threads, parameter.lanes)
    return Output(parameter.name, shape, parameter.dtype)


def _pointer(parameter: Parameter, value: Any, pool: Pool, what: str) -> Binding:
    dtype = parameter.dtype
    is_untyped = dtype is None or (dtype.kind in "iu" and parameter.size == 1)
    is_untyped &= not parameter.layout  # whose extents count elements
    if value is None:
        return Value(parameter.name, [bytes(8)] * pool.pes)
    if isinstance(value, SymmetricArray):
        pointer = value.pointer(parameter.name)  # raises if the array is gone
        if value.pool is not pool:
            raise ArgumentError(f"{what} got an array of another pool. Pass its .numpy() instead.")
        if dtype is not None and not is_untyped:
            values.require_dtype(value.dtype, dtype, what)
        return Resident(value, pointer)
    if isinstance(value, bytes | bytearray):
        value = np.frombuffer(value, np.uint8)
    if not isinstance(value, list | tuple | range | np.ndarray):
        raise ArgumentError(f"{what} needs an array or a list, not {type(value).__name__}")
    if is_untyped and not values.is_literal(value):
        array = np.asarray(value)
        values.as_dtype(array.dtype)
    elif dtype is None:
        raise ArgumentError(f"{what} has no element type for a list to take. Pass a NumPy array.")
    else:
        array = values.typed(value, dtype, what)
    rows = values.rows_for(array, isinstance(value, PerPE), pool.pes, what)
    return Copied(parameter.name, rows)


def _scalar(parameter: Parameter, value: Any, pes: int, what: str) -> Binding:
    if isinstance(value, SymmetricArray):
        raise ArgumentError(f"{what} is not a pointer, and got a SymmetricArray")
    if not isinstance(value, PerPE):
        return Value(parameter.name, [_one_value(parameter, value, what).tobytes()] * pes)
    if parameter.dtype is None and value.is_literal:
        raise ArgumentError(f"{what} has no type for numbers to take. Give nl.per_pe a dtype.")
    rows = values.rows_for(np.asarray(value), True, pes, what)
    if rows.shape[1:] == (1,):  # an earlier launch's output, with one thread
        rows = rows[:, 0]
    each = [_one_value(parameter, row, what) for row in rows]
    return Value(parameter.name, [row.tobytes() for row in each], np.array(each).view(PerPE))


def _one_value(parameter: Parameter, value: Any, what: str) -> Array:
    dtype = parameter.dtype
    is_numpy = isinstance(value, np.generic | np.ndarray)
    if dtype is None:
        if not is_numpy or value.nbytes != parameter.size:
            raise ArgumentError(
                f"{what} needs a NumPy scalar of {parameter.size} bytes, not {value!r}: a binary "
                "does not tell its parameters' types"
            )
        return np.asarray(value)
    shape: tuple[int, ...]
    if is_numpy and value.dtype.type is np.void:
        lanes = np.dtype([("lanes", dtype, (parameter.lanes,))])
        values.require_dtype(value.dtype, lanes if parameter.lanes > 1 else dtype, what)
        array, shape = np.asarray(value), ()
    else:
        array = values.converted(value, dtype, what)
        shape = (parameter.lanes,) * (parameter.lanes > 1)
    if array.shape != shape:
        needed = f"{parameter.lanes} values" if shape else "one value"
        raise ArgumentError(
            f"{what} needs {needed}, not shape {array.shape}. To give each PE its own, use "
            "nl.per_pe."
        )
    return array
