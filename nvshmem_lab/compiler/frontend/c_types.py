"""C++ types as the compiler lays them out, and the NumPy dtypes that match them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

ADDRESS = np.dtype(np.uint64)

_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_\d+a)?")
_VECTOR_ELEMENTS = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "longlong": "int64",
    "float": "float32",
    "double": "float64",
}
# Debug information leaves the namespace out of a name.
_COMPLEX = re.compile(r"(?:(?:cuda::std|thrust|std)::(?:\w+::)*)?complex<(float|double)>")
# CUDA's small floats are classes, so only their names tell what they hold.
_SMALL_FLOATS: dict[str, Any] = {
    "__half": np.float16,
    "__nv_bfloat16": ml_dtypes.bfloat16,
    "__nv_fp8_e4m3": ml_dtypes.float8_e4m3fn,
    "__nv_fp8_e5m2": ml_dtypes.float8_e5m2,
}


@dataclass(frozen=True)
class ScalarType:
    """A number. An enum may be given as signed or as unsigned, and a void dtype is plain bytes."""

    dtype: np.dtype[Any]
    is_enum: bool = False

    @property
    def size(self) -> int:
        return self.dtype.itemsize


@dataclass(frozen=True)
class PointerType:
    """A pointer or a reference. `target` is None for `void`, a function or an incomplete type."""

    target: CType | None
    is_reference: bool = False
    size = ADDRESS.itemsize


@dataclass(frozen=True)
class ArrayType:
    """An array, or one of CUDA's vectors, such as `float4`."""

    element: CType
    length: int
    is_vector: bool = False

    @property
    def size(self) -> int:
        return self.length * self.element.size


class Member(NamedTuple):
    """A member of a struct. A base class or an anonymous union has no name.

    A bit-field has `bits`: its positions, counted from the lowest bit of the byte at `offset`.
    """

    name: str
    type: CType
    offset: int
    bits: range | None = None


@dataclass(eq=False)
class StructType:
    """A struct, a class or a union. Its members may point back to it."""

    name: str
    size: int
    is_union: bool = False
    members: list[Member] = field(default_factory=list, repr=False)


CType = ScalarType | PointerType | ArrayType | StructType


def plain_bytes(size: int) -> ScalarType:
    return ScalarType(np.dtype(f"V{size}"))


def library_type(name: str) -> CType | None:
    """One of CUDA's own small floats, vectors and complex numbers."""
    if name in _SMALL_FLOATS:
        return ScalarType(np.dtype(_SMALL_FLOATS[name]))
    if name in ("__half2", "__nv_bfloat162"):
        return ArrayType(ScalarType(np.dtype(_SMALL_FLOATS[name[:-1]])), 2, is_vector=True)
    if name == "dim3":
        return library_type("uint3")
    if vector := _VECTOR.fullmatch(name):
        sign, element, lanes = vector.groups()
        dtype = np.dtype(sign + _VECTOR_ELEMENTS[element])
        return ArrayType(ScalarType(dtype), int(lanes), is_vector=True)
    if number := _COMPLEX.fullmatch(name):
        return ScalarType(np.dtype(np.complex64 if number[1] == "float" else np.complex128))
    return None


def element_of(c_type: CType) -> tuple[ScalarType | PointerType | StructType, tuple[int, ...]]:
    """What an array is made of, and its shape. Any other type is its own element."""
    shape: tuple[int, ...] = ()
    while isinstance(c_type, ArrayType):
        shape += (c_type.length,)
        c_type = c_type.element
    return c_type, shape


def leaves(c_type: CType, offset: int = 0) -> Iterator[Member]:
    """The numbers, pointers, bit-fields and unions in a type, in the order of their declaration."""
    if isinstance(c_type, ArrayType):
        for index in range(c_type.length):
            yield from leaves(c_type.element, offset + index * c_type.element.size)
    elif isinstance(c_type, StructType) and not c_type.is_union:
        for member in c_type.members:
            if member.bits:
                yield member._replace(offset=offset + member.offset)
            else:
                yield from leaves(member.type, offset + member.offset)
    else:
        yield Member("", c_type, offset)


def holds_pointers(c_type: CType) -> bool:
    element, _ = element_of(c_type)
    if isinstance(element, StructType):
        return any(holds_pointers(member.type) for member in element.members)
    return isinstance(element, PointerType)


def dtype_of(c_type: CType) -> np.dtype[Any]:
    """The NumPy dtype of one element of a type.

    A struct's is a record with fields f0, f1, …, flattened.

    NumPy has neither bit-fields nor unions, so it is plain bytes where a record would lose data.
    """
    element, _ = element_of(c_type)
    if isinstance(element, ScalarType):
        return element.dtype
    if isinstance(element, PointerType):
        return ADDRESS
    fields = _fields(element, 0)
    if not fields:
        return plain_bytes(element.size).dtype
    dtypes, offsets = zip(*fields, strict=True)
    names = [f"f{number}" for number in range(len(fields))]
    is_aligned = all((offset | element.size) % dtype.alignment == 0 for dtype, offset in fields)
    layout: Any = {"names": names, "formats": dtypes, "offsets": offsets, "itemsize": element.size}
    record: np.dtype[Any] = np.dtype(layout, align=is_aligned)
    return record


def _fields(c_type: CType, offset: int) -> list[tuple[np.dtype[Any], int]] | None:
    fields = []
    for leaf in leaves(c_type, offset):
        if leaf.bits:
            return None
        if not isinstance(leaf.type, StructType):
            fields.append((dtype_of(leaf.type), leaf.offset))
            continue
        first = leaf.type.members[0] if leaf.type.members else None
        inner = _fields(first.type, leaf.offset) if first and not first.bits else None
        if not inner or sum(dtype.itemsize for dtype, _ in inner) != leaf.type.size:
            return None
        fields += inner
    return fields
