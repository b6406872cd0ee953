"""Compares an array of any dtype with wanted values, exactly or within a tolerance."""

from __future__ import annotations

import contextlib
import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError
from ..views.arrays.fields import is_integer
from . import values
from .values import Array, PeRows

_BLOCK = 1 << 18  # elements at a time, since the wider copies take several times their memory


@dataclass(frozen=True)
class Tolerance:
    """A value passes if it is within `atol + rtol * abs(wanted)` of the wanted one."""

    rtol: float
    atol: float

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise ArgumentError(f"{name} is a number from 0 up, not {values.brief(value)}")


def wanted_rows(wanted: Any, found: Array, name: str) -> Array:
    """The wanted values in the shape of `found`, which has a row for each PE."""
    what, (pes, *sizes) = f"expect for {name}", found.shape
    given, shape = _typed(wanted, found.dtype, what), tuple(sizes)
    is_per_pe = isinstance(wanted, PeRows)
    if is_per_pe:
        values.rows_for(given, True, pes, what)
    if given.shape == found.shape or (not is_per_pe and given.shape in ((), shape)):
        return np.broadcast_to(given, found.shape)
    if given.shape == (pes,) and (is_per_pe or math.prod(shape) == 1):
        return np.broadcast_to(given.reshape(pes, *(1 for _ in shape)), found.shape)
    if is_per_pe:
        raise ArgumentError(f"{what} needs rows of shape {shape}, not {given.shape[1:]}")
    advice = " For one value a PE, pass nl.per_pe(values)." if given.shape == (pes,) else ""
    raise ArgumentError(
        f"{what} needs one value, shape {shape} for every PE alike, or shape {found.shape} with a "
        f"row for each, not shape {given.shape}.{advice}"
    )


def wrong_elements(found: Array, wanted: Array, tolerance: Tolerance) -> NDArray[np.bool_]:
    """Where two arrays of one shape, with a row for each PE, differ."""
    is_wrong = np.empty((len(found), math.prod(found.shape[1:])), bool)
    for pe, marks in enumerate(is_wrong):
        own, target = found[pe, ...].reshape(-1), wanted[pe, ...].reshape(-1)
        for start in range(0, len(marks), _BLOCK):
            part = slice(start, start + _BLOCK)
            marks[part] = _differ(own[part], target[part], tolerance)
    return is_wrong.reshape(found.shape)


def _typed(wanted: Any, dtype: np.dtype[Any], what: str) -> Array:
    if not _is_number(dtype):
        return values.typed(wanted, dtype, what).view(dtype)
    given = values.as_array(wanted, what)
    if given.dtype.hasobject:
        return values.converted(given, dtype, what)
    if not _is_number(given.dtype):
        raise ArgumentError(f"{what} needs numbers, not {values.brief(wanted)}")
    if values.is_literal(wanted) and given.dtype.kind in "fc":
        # 0.1 means the nearest value of the array's type, and NumPy makes floats of [1, 2**63].
        with contextlib.suppress(ArgumentError):
            return values.converted(wanted, dtype, what)
    return given


def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or is_integer(dtype) or "float" in dtype.name


def _differ(found: Array, wanted: Array, tolerance: Tolerance) -> NDArray[np.bool_]:
    if found.dtype.names:
        members = (_differ(found[name], wanted[name], tolerance) for name in found.dtype.names)
        inner = [each.any(axis=tuple(range(found.ndim, each.ndim))) for each in members]
        return np.asarray(np.any(inner, axis=0))
    if not _is_number(found.dtype):
        return np.asarray(found != wanted)
    wide = _holding_both(found.dtype, wanted.dtype)
    with np.errstate(all="ignore"):
        found, wanted = found.astype(wide), wanted.astype(wide)
        passes = _same(found.real, wanted.real)
        if wide.kind == "c":
            passes &= _same(found.imag, wanted.imag)
        if tolerance.rtol or tolerance.atol:
            allowed = float(tolerance.atol) + float(tolerance.rtol) * abs(wanted)
            passes |= (abs(found - wanted) <= allowed) & np.isfinite(found) & np.isfinite(wanted)
    return ~passes


def _holding_both(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """A type that holds every value of both exactly. A double lacks the bits for an int64."""
    is_long = any(
        (is_integer(each) and each.itemsize == 8) or each in (np.longdouble, np.clongdouble)
        for each in dtypes
    )
    if any(each.kind == "c" for each in dtypes):
        return np.dtype(np.clongdouble if is_long else np.complex128)
    return np.dtype(np.longdouble if is_long else np.float64)


def _same(found: Array, wanted: Array) -> NDArray[np.bool_]:
    return np.asarray((found == wanted) | (np.isnan(found) & np.isnan(wanted)))
