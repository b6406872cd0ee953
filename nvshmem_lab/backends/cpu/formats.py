"""Types of numbers and tensor maps, as the runtime's `Format` and `TensorMap` hold them."""

from __future__ import annotations

from collections.abc import Sequence

from ...compiler.ptx.syntax import bits_of
from .layout import STRUCTS

# The bits of the exponent and of the fraction.
_FLOATS = {
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
}


def number_format(ptx_type: str) -> int:
    exponent, fraction = _FLOATS.get(ptx_type, (0, 0))
    return fraction << 24 | exponent << 16 | (ptx_type[0] == "s") << 8 | bits_of(ptx_type)


def tensor_map(
    address: int,
    ptx_type: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
) -> bytes:
    """The axes begin with the innermost. `strides` are in bytes, and leave that one out."""
    record = STRUCTS.TensorMap(
        address=address,
        strides=tuple(strides),
        sizes=tuple(sizes),
        box=tuple(box),
        steps=(1,) * len(sizes),
        rank=len(sizes),
        format=number_format(ptx_type),
        swizzle=swizzle,
    )
    return bytes(record)
