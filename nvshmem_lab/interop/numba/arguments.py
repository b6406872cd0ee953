"""Numba's types for arguments, and the values that its kernels take for each. It imports Numba."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import cuda, types
from numba.cuda.np.numpy_support import from_dtype

from ...compiler.frontend.signatures import Parameter
from ...errors import ArgumentError
from ...runtime import values
from ...runtime.launch.tile_arrays import shape_on_a_pe
from ...support.sizes import strides_of
from .. import operands

_WORD = np.dtype(np.int64)


def type_of(record: Any, what: str) -> Any:
    if record is None:
        return types.none
    if isinstance(record, tuple):
        return types.BaseTuple.from_types([type_of(item, what) for item in record])
    if isinstance(record, enum.IntEnum):
        return types.IntEnumMember(type(record), types.int64)
    dtype = _dtype_of(record, what)
    is_array = operands.is_array(record)
    if dtype.name == "bfloat16":
        element = cuda.types.bfloat16
    elif (dtype.kind in "biufc" and dtype.type.__module__ == "numpy") or (is_array and dtype.names):
        element = from_dtype(dtype)
    else:
        raise ArgumentError(f"{what} has dtype {dtype}, which a Numba kernel cannot be given")
    return types.Array(element, len(shape_on_a_pe(record)), "C") if is_array else element


def flattened(name: str, value: Any, record: Any) -> Iterator[tuple[Parameter, Any]]:
    """The parameters that stand for one argument in the machine code, each with its value."""
    if record is None:
        yield _scalar(name, _WORD), 0
    elif isinstance(record, tuple):
        for index, item in enumerate(record):
            yield from flattened(f"{name}[{index}]", value[index], item)
    elif operands.is_array(record):
        yield from _array(name, value, record)
    elif (dtype := _dtype_of(record, name)).kind == "c":
        for part in ("real", "imag"):
            yield _scalar(f"{name}.{part}", np.finfo(dtype).dtype), getattr(value, part)
    else:
        yield _scalar(name, dtype), int(value) if isinstance(value, enum.IntEnum) else value


def _array(name: str, value: Any, record: Any) -> Iterator[tuple[Parameter, Any]]:
    dtype, shape = _dtype_of(record, name), shape_on_a_pe(record)
    header = {"meminfo": 0, "parent": 0, "size": math.prod(shape), "itemsize": dtype.itemsize}
    for field, number in header.items():
        yield _scalar(f"{name}.{field}", _WORD), number
    yield Parameter(name, f"{dtype}*", dtype, True, False, dtype.itemsize), value
    for axis, extent in enumerate(shape):
        yield _scalar(f"{name}.shape[{axis}]", _WORD), extent
    for axis, stride in enumerate(strides_of(shape)):
        yield _scalar(f"{name}.strides[{axis}]", _WORD), stride * dtype.itemsize


def _scalar(name: str, dtype: np.dtype[Any]) -> Parameter:
    return Parameter(name, str(dtype), dtype, False, False, dtype.itemsize)


def _dtype_of(record: Any, what: str) -> np.dtype[Any]:
    """Python's numbers are 64 bits wide, as in Numba."""
    if not (
        operands.is_array(record) or isinstance(record, numbers.Complex | np.generic | np.ndarray)
    ):
        raise ArgumentError(f"{what} needs an array or a number, not {type(record).__name__}")
    if not values.is_literal(record):
        return values.as_dtype(record.dtype)
    try:
        dtype: np.dtype[Any] = np.asarray(record).dtype
    except ValueError:
        dtype = np.dtype(object)
    if dtype.kind not in "biufc":
        raise ArgumentError(f"{what} needs numbers that fit 64 bits, in lists of equal length")
    return dtype
