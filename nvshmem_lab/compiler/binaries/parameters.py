"""What can be told of a kernel from its symbol and the sizes of its parameters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..demangle import demangle, split_function
from ..signatures import SMALL_FLOATS, Kernels, Parameter, Signature, is_users_kernel, told_apart

_DTYPES = {
    "bool": "bool",
    "signed char": "int8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "long long": "int64",
    "unsigned char": "uint8",
    "unsigned short": "uint16",
    "unsigned int": "uint32",
    "unsigned long": "uint64",
    "unsigned long long": "uint64",
    "float": "float32",
    "double": "float64",
    **SMALL_FLOATS,
}


def signature_of(symbol: str, sizes: Sequence[int]) -> Signature:
    """A C++ name spells out the types. An `extern "C"` one leaves only their sizes."""
    name, c_types = split_function(demangle(symbol))
    if c_types is None or len(c_types) != len(sizes):
        c_types = [""] * len(sizes)
    names = (f"arg{index}" for index in range(len(sizes)))
    return Signature(name, symbol, tuple(map(_parameter, names, c_types, sizes)))


def users_kernels(signatures: Iterable[Signature]) -> Kernels:
    return Kernels(told_apart([each for each in signatures if is_users_kernel(each.name)]))


def _parameter(name: str, c_type: str, size: int) -> Parameter:
    is_pointer = c_type.endswith("*")
    base = re.sub(r" (const|volatile)\b", "", c_type.removesuffix("*"))
    dtype = np.dtype(_DTYPES[base]) if base in _DTYPES else None
    if is_pointer:
        spelled = re.sub(r"^([^*]+) const\*$", r"const \1*", c_type)
        itemsize = 0 if dtype is None else dtype.itemsize
        return Parameter(name, spelled, dtype, True, c_type.endswith(" const*"), itemsize)
    if dtype is not None and dtype.itemsize == size:
        return Parameter(name, c_type, dtype, False, False, size)
    return Parameter(name, c_type or f"{size} bytes", None, False, False, size)
