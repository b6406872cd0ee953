"""Elements as text. Values that differ read differently."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fields import comparable_bits, is_integer

_SHOWN_LANES = 16


def number_texts(values: NDArray[Any]) -> list[Any]:
    """Nested lists of texts, in the shape of `values`."""
    flat = np.asarray(values).reshape(-1)
    texts: list[Any] = np.array(_texts(flat), object).reshape(values.shape).tolist()
    return texts


def _texts(values: NDArray[Any]) -> list[str]:
    """A text for each index of the first axis."""
    dtype = values.dtype
    if not len(values):
        return []
    if values.ndim > 1:  # an array in a record
        rows = values.reshape(len(values), math.prod(values.shape[1:]))
        shown = number_texts(rows[:, :_SHOWN_LANES])
        return [f"[{' '.join(texts)}{_rest(row)}]" for texts, row in zip(shown, rows, strict=True)]
    if dtype.names:
        members = zip(*(_texts(values[name]) for name in dtype.names), strict=True)
        return [f"({', '.join(texts)})" for texts in members]
    if dtype.kind == "c":
        parts = zip(_texts(values.real), _texts(values.imag), strict=True)
        return [f"({real}{'' if imag[0] == '-' else '+'}{imag}j)" for real, imag in parts]
    if dtype.kind == "b":  # a kernel can store any byte in one
        names = {0: "False", 1: "True"}
        return [names.get(byte, f"True({byte})") for byte in values.view(np.uint8).tolist()]
    if is_integer(dtype):
        return [str(int(value)) for value in values]
    if "float" in dtype.name:
        return _float_texts(values)
    data = np.frombuffer(values.tobytes(), np.uint8).reshape(len(values), -1)
    return [f"0x{row[:_SHOWN_LANES].tobytes().hex()}{_rest(row)}" for row in data]


def _float_texts(values: NDArray[Any]) -> list[str]:
    """Floats as text. Machines differ in their usual NaN, so bits only tell two NaNs apart."""
    texts = [_float_text(value) for value in values]
    nans = {n: values[n : n + 1].tobytes() for n, text in enumerate(texts) if text == "nan"}
    if len(set(nans.values())) > 1:
        for n, bits in nans.items():
            texts[n] = f"nan(0x{bits[::-1].hex()})"
    return texts


def _float_text(value: Any) -> str:
    """The fewest digits that no other value of its type has."""
    number = float(value)
    if not isinstance(value, np.floating):  # ml_dtypes' types all have fewer than six digits
        return f"{number:.0f}" if number.is_integer() and abs(number) < 1e9 else f"{number:.6g}"
    if not math.isfinite(number) or (abs(number) < 1e9 and value == round(number)):
        return f"{number:.0f}"
    if 1e-4 <= abs(number) < 1e9:
        return np.format_float_positional(value, trim="-")
    return np.format_float_scientific(value, trim="-")


def _rest(row: NDArray[Any]) -> str:
    """A checksum of what is left out, if anything is."""
    if len(row) <= _SHOWN_LANES:
        return ""
    rest = comparable_bits(row[_SHOWN_LANES:]).tobytes()
    return f" ...#{hashlib.blake2s(rest, digest_size=4).hexdigest()}"
