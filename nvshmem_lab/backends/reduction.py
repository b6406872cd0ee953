"""Reduces tiles of an array to what a picture needs of them, with NumPy.

`api/reduction.cu` does the same on a GPU.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tiling import FINGERPRINT, HIGH, LOW, NOT_FINITE, WORDS, Encoding, Tiling

Bits = NDArray[Any]

# A block is read several times, so it has to stay in a core's cache.
_BLOCK_BYTES = 512 << 10
_FEW_COLUMNS = 16


def reduce_tiles(tiling: Tiling, own: Any, first: Any | None) -> NDArray[np.uint64]:
    """`WORDS` numbers for each tile of the buffer `own`. `first` is PE 0's, or None on PE 0.

    The fingerprint is 1 where a tile differs from PE 0's, and 0 elsewhere.
    """
    tiles = np.zeros((*tiling.shape, WORDS), np.uint64)
    tiles[..., LOW] = np.iinfo(np.uint64).max
    bits = bits_in(tiling, own)
    others = None if first is None else bits_in(tiling, first)
    for rows, columns in _blocks(tiling):
        block = bits[rows, columns]
        starts = np.arange(0, block.shape[1], tiling.tile_columns)
        row, column = rows.start // tiling.tile_rows, columns.start // tiling.tile_columns
        found = tiles[row, column : column + len(starts)]
        low, high, not_finite = _extremes(tiling.encoding, block, starts)
        found[:, LOW] = np.minimum(found[:, LOW], low)
        found[:, HIGH] = np.maximum(found[:, HIGH], high)
        found[:, NOT_FINITE] |= not_finite
        if others is not None and not found[:, FINGERPRINT].all():
            differs = block != others[rows, columns]
            if differs.any():
                found[:, FINGERPRINT] |= _by_tile(np.logical_or, differs, starts)
    return tiles


def bits_in(tiling: Tiling, buffer: Any) -> Bits:
    """The tiled scalars as unsigned integers, by row, column and lane."""
    size = tiling.encoding.size
    shape = (tiling.rows, tiling.columns, tiling.lanes)
    strides = (tiling.row_stride, tiling.column_stride, size)
    return np.ndarray(shape, f"u{size}", buffer, tiling.start, strides)


def keys_of(encoding: Encoding, bits: Bits) -> Bits:
    word = bits.dtype.type
    flips = np.where(
        bits & word(encoding.sign), word(encoding.negative_flip), word(encoding.positive_flip)
    )
    keys: Bits = (bits ^ flips) & word(encoding.mask)
    return keys


def is_finite(encoding: Encoding, keys: Bits) -> NDArray[np.bool_]:
    word = keys.dtype.type
    finite: NDArray[np.bool_] = (keys >= word(encoding.least)) & (keys <= word(encoding.most))
    if encoding.nan_key:
        finite &= keys != word(encoding.nan_key)
    return finite


def _blocks(tiling: Tiling) -> Iterator[tuple[slice, slice]]:
    """Each is in one row of tiles, and either holds their whole width or is inside one."""
    most = max(1, _BLOCK_BYTES // tiling.column_stride)
    group = max(1, most // tiling.tile_columns) * tiling.tile_columns
    height = max(1, most // min(group, tiling.columns))
    for top in range(0, tiling.rows, tiling.tile_rows):
        bottom = min(top + tiling.tile_rows, tiling.rows)
        for row in range(top, bottom, height):
            rows = slice(row, min(row + height, bottom))
            for left in range(0, tiling.columns, group):
                right = min(left + group, tiling.columns)
                for column in range(left, right, most):
                    yield rows, slice(column, min(column + most, right))


def _extremes(encoding: Encoding, block: Bits, starts: Bits) -> tuple[Bits, Bits, Any]:
    """Each tile's least and greatest finite key, and whether it has any that is not finite."""
    if encoding.mask == np.iinfo(block.dtype).max and not encoding.nan_key:
        # Integer reductions are the quickest, and tell -0 from 0. Both extremes are among these.
        signed = block.view(f"i{encoding.size}") if encoding.sign else block
        ends = [_by_tile(ufunc, signed, starts) for ufunc in (np.minimum, np.maximum)]
        if encoding.negative_flip != encoding.positive_flip and ends[0].min() < 0:
            ends.append(_by_tile(np.maximum, block, starts))
        keys = keys_of(encoding, np.array([end.view(block.dtype) for end in ends]))
        if is_finite(encoding, keys).all():
            return keys.min(axis=0), keys.max(axis=0), False
    keys = keys_of(encoding, block)
    finite, word = is_finite(encoding, keys), block.dtype.type
    low = _by_tile(np.minimum, np.where(finite, keys, word(encoding.mask)), starts)
    high = _by_tile(np.maximum, np.where(finite, keys, word(0)), starts)
    return low, high, ~_by_tile(np.logical_and, finite, starts)


def _by_tile(ufunc: np.ufunc, block: Bits, starts: Bits) -> Bits:
    rows, columns, lanes = block.shape
    if rows == 1:
        line = block[0]
    elif columns * lanes <= _FEW_COLUMNS:  # NumPy is slow over many short rows
        line = ufunc.reduce(np.ascontiguousarray(block.transpose(1, 2, 0)), axis=2)
    else:
        line = ufunc.reduce(block, axis=0)
    tiles: Bits = ufunc.reduceat(line.reshape(-1), starts * lanes)
    return tiles
