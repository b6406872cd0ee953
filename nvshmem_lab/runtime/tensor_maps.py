"""What a tiled tensor map can describe. Both backends hold to a GPU's limits."""

from __future__ import annotations

from typing import Any

from ..backends.contract import TensorMap
from ..errors import ArgumentError
from .arrays import HeapArray, TiledArray
from .values import is_integer

MAP_BYTES = 128

_SWIZZLES = (0, 32, 64, 128)
_MOST_AXES, _LONGEST_SIDE, _ALIGNMENT = 5, 256, 16
# Any other dtype is copied as unsigned integers of its size.
_TYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "int32": "s32",
    "int64": "s64",
}


def tiled(array: HeapArray, box: Any, swizzle: Any) -> TiledArray:
    """Raises `ArgumentError` for what the driver would refuse."""
    sides = tuple(box) if isinstance(box, tuple | list) else (box,)
    shape, size = array.shape, array.dtype.itemsize
    if not 1 <= len(shape) <= _MOST_AXES or 0 in shape:
        raise ArgumentError(
            f"a tensor map needs 1 to {_MOST_AXES} axes that are not empty, not {shape}"
        )
    if size not in (1, 2, 4, 8):
        raise ArgumentError(
            f"a tensor map has elements of 1, 2, 4 or 8 bytes, not of {array.dtype}"
        )
    if len(sides) != len(shape) or not all(
        is_integer(n) and 1 <= n <= _LONGEST_SIDE for n in sides
    ):
        raise ArgumentError(
            f"box needs a number from 1 to {_LONGEST_SIDE} for each axis of {shape}, not {box!r}"
        )
    if not is_integer(swizzle) or swizzle not in _SWIZZLES:
        raise ArgumentError(f"swizzle is 0, 32, 64 or 128 bytes, not {swizzle!r}")
    row = sides[-1] * size
    lengths = {"the box's last axis": row, "the view's offset": array.start}
    lengths |= {"the array's last axis": shape[-1] * size} if len(shape) > 1 else {}
    for what, nbytes in lengths.items():
        if nbytes % _ALIGNMENT:
            raise ArgumentError(
                f"in a tensor map, {what} must be a multiple of {_ALIGNMENT} bytes, not {nbytes}"
            )
    if 0 < swizzle < row:
        raise ArgumentError(
            f"the box's last axis has {row} bytes, which is more than the swizzle's {swizzle}"
        )
    return TiledArray(array, tuple(map(int, sides)), int(swizzle))


def described(tensor: TiledArray, name: str) -> TensorMap:
    array = tensor.array
    element = _TYPES.get(array.dtype.name, f"u{8 * array.dtype.itemsize}")
    return TensorMap(
        array.pointer(name), element, array.shape[::-1], tensor.box[::-1], tensor.swizzle
    )
