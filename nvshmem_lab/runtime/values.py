"""Python values to a given dtype. Anything that would change a value, bar rounding, is an error."""

from __future__ import annotations

import contextlib
import math
import numbers
import operator
import struct
from collections.abc import Iterator
from typing import Any, TypeGuard

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import ArgumentError

Array = NDArray[Any]


class PeRows(np.ndarray[Any, np.dtype[Any]]):
    """An array whose row i is for PE i. Users hold its subclass, `PerPE`."""

    # Made from Python numbers, which convert to a parameter's type as a list would.
    _is_literal = False


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        chosen = np.dtype(dtype)
    except (SyntaxError, TypeError, ValueError):
        raise ArgumentError(f"{dtype!r} is not a dtype; try 'float32' or 'int64'") from None
    if chosen.subdtype:
        raise ArgumentError(f"dtype {chosen} has axes: give them in the shape, with {chosen.base}")
    if chosen.hasobject or chosen.kind in "SUMm" or not chosen.isnative or not chosen.itemsize:
        raise ArgumentError(
            f"a kernel cannot use dtype {chosen}: it needs native numbers or records"
        )
    return chosen


def as_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise ArgumentError(f"a shape is an int or a tuple of ints, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ArgumentError(f"a shape cannot have a negative size: {shape!r}")
    return sizes


def is_integer(value: object) -> TypeGuard[int | np.integer[Any]]:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_literal(value: object) -> bool:
    """Whether the value has no dtype of its own."""
    return value._is_literal if isinstance(value, PeRows) else not hasattr(value, "dtype")


def as_array(value: Any, what: str) -> Array:
    """An array of the dtype that NumPy picks."""
    try:
        return np.asarray(value)
    except ValueError:
        raise ArgumentError(f"{what}: the lists have different lengths") from None


def inferred(value: Any, what: str) -> Array:
    """As `as_array`, except that [1, 2**63] does not become floats."""
    array = as_array(value, what)
    is_past_int64 = is_literal(value) and array.dtype == float and (array >= 2.0**63).any()
    if is_past_int64 and _whole_numbers(value, array) is not None:
        return converted(value, np.dtype(np.uint64), what)
    return array


def converted(value: Any, dtype: np.dtype[Any], what: str) -> Array:
    """A number, or nested lists of them, if every one fits."""
    if dtype.names:
        return _records(value, dtype, what)
    given = as_array(value, what)
    if not given.size:
        return np.empty(given.shape, dtype)
    if is_float(dtype):
        return _rounded(given, dtype, what, _whole_numbers(value, given))
    if dtype.kind == "c":
        if given.dtype.kind not in "biufc":
            raise ArgumentError(f"{what} needs {dtype}, not {brief(value)}")
        part = np.empty(0, dtype).real.dtype
        for side in (given.real, given.imag):
            converted(side, part, what)
        return given.astype(dtype)
    if dtype.kind not in "biu":
        raise ArgumentError(
            f"{what} needs a NumPy record of {dtype.itemsize} bytes, not {brief(value)}"
        )
    if given.dtype.kind not in "biu":  # NumPy makes floats of [1, 2**63]
        given = np.array(value, object)
        for item in given.flat:
            if not _is_number(item, numbers.Integral):
                raise ArgumentError(f"{what} needs {dtype}, and {brief(item)} is not an integer")
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for extreme in (int(given.min()), int(given.max())):
        if not low <= extreme <= high:
            raise ArgumentError(
                f"{what}: {brief(extreme)} does not fit {dtype}, which holds {low} to {high}"
            )
    return given.astype(dtype)


def number_bytes(value: float, dtype: np.dtype[Any], what: str) -> bytes:
    """The bytes that `converted` gives for one number. The usual ones are spared NumPy's delay."""
    with contextlib.suppress(OverflowError):  # `converted` has the words for that
        if type(value) is int and dtype.kind in "iu":
            return value.to_bytes(dtype.itemsize, "little", signed=dtype.kind == "i")
        if type(value) is float and dtype.char in "fd":
            return struct.pack(f"<{dtype.char}", value)
    return converted(value, dtype, what).tobytes()


def one_element(value: Any, dtype: np.dtype[Any]) -> Array:
    """What an array is filled with."""
    element = converted(value, dtype, "fill")
    if element.ndim:
        raise ArgumentError(f"fill takes one value, not shape {element.shape}. Use set().")
    return element


def require_dtype(
    found: np.dtype[Any], needed: np.dtype[Any], what: str, is_symmetric: bool = False
) -> None:
    if found == needed or _is_same_record(found, needed):
        return
    if needed.kind == "V" and not is_float(needed):
        fields = ", ".join(str(field) for field, _ in _leaves(needed)) if needed.names else ""
        raise ArgumentError(
            f"{what} needs records of {needed.itemsize} bytes{fields and f' ({fields})'}, not "
            f"{found} of {found.itemsize}. Use the dtype {needed}."
        )
    advice = _how_to_convert(found, needed, is_symmetric)
    raise ArgumentError(f"{what} needs {needed}, not {found}. {advice}".strip())


def checked_pe(pe: Any, pes: int) -> int:
    if not isinstance(pe, int | np.integer) or not 0 <= pe < pes:
        raise ArgumentError(f"the PEs are 0 to {pes - 1}, not {brief(pe)}")
    return operator.index(pe)


def typed(value: Any, dtype: np.dtype[Any], what: str) -> Array:
    """An array must have the dtype already, and anything else must fit it."""
    if is_literal(value):
        return converted(value, dtype, what)
    array = np.asarray(value)
    require_dtype(array.dtype, dtype, what)
    return array


def rows_for(array: Array, is_per_pe: bool, pes: int, what: str) -> Array:
    """The array with a first axis for the PE."""
    if not is_per_pe:
        return np.broadcast_to(
            np.ascontiguousarray(array).reshape(array.shape), (pes, *array.shape)
        )
    if array.shape[:1] != (pes,):
        found = len(array) if array.ndim else 0
        raise ArgumentError(f"{what} has rows for {found} PEs, and the pool has {pes}")
    return array


def raw_bytes(array: Array) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name.startswith(("bfloat", "float8"))


def _how_to_convert(found: np.dtype[Any], needed: np.dtype[Any], is_symmetric: bool) -> str:
    """Only a conversion that keeps the values, or refuses, is ever suggested."""
    if found.kind == "c" and needed.kind != "c":
        return "For complex numbers, declare cuComplex or cuda::std::complex."
    if found.kind not in "biuc" and not is_float(found):
        return ""
    if is_float(found) and needed.kind in "biu":
        return "Make the array with that dtype, or change the declaration."
    # NumPy calls int64 to float64 safe, although it rounds.
    is_widening = found.kind not in "iu" or needed.kind in "iu" or found.itemsize < 8
    if not is_symmetric and is_widening and np.can_cast(found, needed):
        return f"Convert it with .astype('{needed}'), which keeps every value."
    rounds = "rounds, and " if found.kind not in "biu" else ""
    return (
        f"To convert it, use pool.array(data, '{needed}'), which {rounds}refuses what does not fit."
    )


def _is_number(item: object, kind: type) -> bool:
    return isinstance(item, kind) and not isinstance(item, np.timedelta64)


def _whole_numbers(value: Any, given: Array) -> Array | None:
    """The values as they were given, if all are integers. NumPy makes floats of [-1, 2**63]."""
    if given.dtype.kind in "biu":
        return given
    if isinstance(value, np.ndarray | np.generic) and given.dtype.kind != "O":
        return None
    items = np.array(value, object)
    return items if all(isinstance(item, numbers.Integral) for item in items.flat) else None


def _rounded(given: Array, dtype: np.dtype[Any], what: str, whole: Array | None) -> Array:
    if not (given.dtype.kind in "biu" or is_float(given.dtype)):
        for item in given.flat:
            if not _is_number(item, numbers.Real):
                raise ArgumentError(f"{what} needs {dtype}, and {brief(item)} is not a real number")
    try:
        wide = given.astype(np.float64)
    except OverflowError:
        raise ArgumentError(f"{what}: a number is too large for {dtype}") from None
    with np.errstate(all="ignore"):
        narrow = wide.astype(dtype)
        overflowed = np.isfinite(wide) & ~np.isfinite(narrow)
        if dtype.itemsize == 1:  # most of these have no infinity, and would make it a NaN
            overflowed |= np.isinf(wide) & np.isnan(narrow)
    if overflowed.any():
        largest = float(ml_dtypes.finfo(dtype).max)
        raise ArgumentError(
            f"{what}: {given[overflowed][0]} does not fit {dtype} (at most {largest:g})"
        )
    if whole is not None:
        _require_exact(whole, narrow, what)
    return narrow


def _require_exact(whole: Array, narrow: Array, what: str) -> None:
    exact = object if whole.dtype.kind == "O" else np.longdouble
    inexact = np.asarray(narrow.astype(np.float64).astype(exact) != whole.astype(exact))
    if inexact.any():
        raise ArgumentError(
            f"{what}: {narrow.dtype} cannot hold {whole[inexact][0]} exactly. Pass a float to have "
            "it rounded."
        )


def _records(value: Any, dtype: np.dtype[Any], what: str) -> Array:
    """A tuple is a record, and a list holds more of them."""
    if isinstance(value, list):
        items = [_records(item, dtype, what) for item in value]
        if len({item.shape for item in items}) > 1:
            raise ArgumentError(f"{what}: the lists have different lengths")
        records = np.zeros((len(items), *(items[0].shape if items else ())), dtype)
        for index, item in enumerate(items):  # np.array would leave garbage in the padding
            records[index] = item
        return records
    if isinstance(value, np.void | np.ndarray):
        require_dtype(value.dtype, dtype, what)
        return np.asarray(value).view(dtype)
    names = dtype.names or ()
    if not isinstance(value, tuple) or len(value) != len(names):
        raise ArgumentError(f"{what} needs a record or a tuple of {len(names)}, not {brief(value)}")
    record = np.zeros((), dtype)
    for name, item in zip(names, value, strict=True):
        field = converted(item, dtype[name].base, what)
        if field.shape != dtype[name].shape:
            raise ArgumentError(
                f"{what}: a field of shape {dtype[name].shape} got shape {field.shape}"
            )
        record[name] = field
    return record


def _is_same_record(found: np.dtype[Any], needed: np.dtype[Any]) -> bool:
    if found.kind != "V" or needed.kind != "V" or found.itemsize != needed.itemsize:
        return False
    if is_float(found) or is_float(needed) or found.hasobject:
        return False
    return not (found.names and needed.names) or list(_leaves(found)) == list(_leaves(needed))


def _leaves(dtype: np.dtype[Any], offset: int = 0) -> Iterator[tuple[np.dtype[Any], int]]:
    if dtype.subdtype:
        for index in range(math.prod(dtype.shape)):
            yield from _leaves(dtype.base, offset + index * dtype.base.itemsize)
    elif dtype.fields:
        for field, start, *_ in sorted(dtype.fields.values(), key=lambda field: field[1]):
            yield from _leaves(field, offset + start)
    else:
        yield dtype, offset


def brief(value: object) -> str:
    with contextlib.suppress(ValueError):  # Python refuses to print a huge int
        text = repr(value.item() if isinstance(value, np.generic) else value)
        if len(text) <= 40:
            return text
    return "a huge number" if isinstance(value, int) else f"a {type(value).__name__}"
