"""An element of any dtype as real scalars, each of which can be ordered and coloured."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ...backends.reduction import keys_of
from ...backends.tiling import Encoding


class Field(NamedTuple):
    """A run of real scalars in an element: `lanes` of them, `offset` bytes in.

    The only field of a real number has no name.
    """

    name: str
    offset: int
    dtype: np.dtype[Any]
    lanes: int = 1

    @property
    def encoding(self) -> Encoding:
        return _encoding(self.dtype)

    def values(self, keys: NDArray[np.uint64]) -> NDArray[Any]:
        """The scalars that have these keys."""
        encoding, word = self.encoding, np.dtype(f"u{self.dtype.itemsize}").type
        flips = np.where(
            keys & np.uint64(encoding.sign),
            word(encoding.positive_flip),
            word(encoding.negative_flip),
        )
        return np.asarray(keys.astype(word) ^ flips).view(self.dtype)


def fields_of(dtype: np.dtype[Any]) -> list[Field]:
    """The fields of a dtype, which cover all of an element but a record's padding."""
    return list(_fields(dtype, "", 0)) or [Field("padding", 0, np.dtype("u1"), dtype.itemsize)]


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype.name.startswith(("int", "uint"))


def comparable_bits(values: NDArray[Any]) -> NDArray[np.bytes_]:
    """The bytes of each element, less any padding. Unlike values, they tell -0 from 0."""
    is_used = np.zeros(values.dtype.itemsize, bool)
    for field in fields_of(values.dtype):
        is_used[field.offset : field.offset + field.lanes * field.dtype.itemsize] = True
    data = np.frombuffer(values.tobytes(), np.uint8).reshape(-1, len(is_used))
    return np.ascontiguousarray(data[:, is_used]).view(f"S{is_used.sum()}").reshape(values.shape)


def _fields(dtype: np.dtype[Any], name: str, offset: int) -> Iterator[Field]:
    prefix = f"{name}." if name else ""
    if not dtype.itemsize:
        return
    if dtype.subdtype:
        base, shape = dtype.subdtype
        first, *others = fields_of(base)
        if not others and first.lanes * first.dtype.itemsize == base.itemsize:
            yield Field(name, offset, first.dtype, first.lanes * math.prod(shape))
            return
        for n, index in enumerate(np.ndindex(shape)):
            yield from _fields(base, f"{name}{list(index)}", offset + n * base.itemsize)
    elif dtype.names and dtype.fields:
        for member in dtype.names:
            member_dtype, member_offset = dtype.fields[member][:2]
            yield from _fields(member_dtype, prefix + member, offset + member_offset)
    elif dtype.kind == "c":
        half = np.finfo(dtype).dtype
        yield from _fields(half, f"{prefix}real", offset)
        yield from _fields(half, f"{prefix}imag", offset + half.itemsize)
    elif dtype.itemsize <= 8 and (is_integer(dtype) or "float" in dtype.name):
        yield Field(name, offset, dtype)
    else:
        yield Field(f"{prefix}bytes", offset, np.dtype("u1"), dtype.itemsize)


@functools.cache
def _encoding(dtype: np.dtype[Any]) -> Encoding:
    size = dtype.itemsize
    if is_integer(dtype):
        limits = np.iinfo(np.uint8) if dtype.kind == "b" else ml_dtypes.iinfo(dtype)
        mask, sign = int(limits.max) - int(limits.min), -int(limits.min)
        return Encoding(size, mask, sign, sign, sign, 0, mask)
    real = ml_dtypes.finfo(dtype)
    mask = (1 << real.bits) - 1
    sign = 1 << (real.bits - 1) if float(real.min) < 0 else 0
    encoding = Encoding(size, mask, sign, sign, mask if sign else 0, 0, mask)
    ends = np.array([real.min, real.max], dtype).view(f"u{size}")
    least, most = keys_of(encoding, ends).tolist()
    # Some 8-bit formats have their NaN where others have -0.
    has_no_negative_zero = math.isnan(float(np.array([sign], f"u{size}").view(dtype)[0]))
    nan_key = sign - 1 if has_no_negative_zero else 0
    return encoding._replace(least=least, most=most, nan_key=nan_key)
