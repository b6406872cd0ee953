"""Reduces tiles of an array to what a picture needs of them, with NumPy.

`runtime/reduction.cu` does the same on a GPU.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tiling import FINGERPRINT, HIGH, LOW, NOT_FINITE, WORDS, Encoding, Tiling

Bits = NDArray[Any]

# A block is read several times, so it has to stay in a core's cache.
_BLOCK_BYTES = 512 << 10
_FEW_COLUMNS = 16

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class _TileGroup(NamedTuple):
    """Tiles side by side: their `place` among all tiles, and the `blocks` of scalars in them.

    In each block, the tiles begin at the columns `starts`.
    """

    place: tuple[int, slice]
    blocks: list[tuple[slice, slice]]
    starts: Bits


def reduce_tiles(tiling: Tiling, own: Any, first: Any | None) -> NDArray[np.uint64]:
    """`WORDS` numbers for each tile of the buffer `own`. `first` is PE 0's, or None on PE 0.

    The fingerprint is 1 where a tile differs from PE 0's. The other tiles are left to `merged`.
    """
    tiles = np.zeros((*tiling.shape, WORDS), np.uint64)
    bits, groups, encoding = _bits_in(tiling, own), list(_groups(tiling)), tiling.encoding
    if first is not None:
        others = _bits_in(tiling, first)
        for group in groups:
            tiles[..., FINGERPRINT][group.place] = _differences(bits, others, group)
        groups = [group for group in groups if tiles[..., FINGERPRINT][group.place].any()]
    if groups and encoding.mask == np.iinfo(bits.dtype).max and not encoding.nan_key:
        keys = keys_of(encoding, _candidates(tiling, bits, groups))
        tiles[..., LOW], tiles[..., HIGH] = keys.min(axis=0), keys.max(axis=0)
        is_done = np.asarray(_is_finite(encoding, keys).all(axis=0))
        groups = [group for group in groups if not is_done[group.place].all()]
    for group in groups:
        found = tiles[group.place]
        found[:, LOW], found[:, HIGH], found[:, NOT_FINITE] = _extremes(encoding, bits, group)
    return tiles


def merged(answers: Sequence[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Every PE's reduced tiles, from what `reduce_tiles` gave on each."""
    tiles = np.array(answers)
    return np.where(tiles[..., FINGERPRINT, None], tiles, tiles[0])


def reduce_copies(tiling: Tiling, copies: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Every PE's reduced tiles, from a row of bytes for each."""
    first, *others = copies
    tiles = [reduce_tiles(tiling, other, first) for other in others]
    return merged([reduce_tiles(tiling, first, None), *tiles])


def keys_of(encoding: Encoding, bits: Bits) -> Bits:
    word = bits.dtype.type
    flips = np.where(
        bits & word(encoding.sign), word(encoding.negative_flip), word(encoding.positive_flip)
    )
    keys: Bits = (bits ^ flips) & word(encoding.mask)
    return keys


def _is_finite(encoding: Encoding, keys: Bits) -> NDArray[np.bool_]:
    word = keys.dtype.type
    finite: NDArray[np.bool_] = (keys >= word(encoding.least)) & (keys <= word(encoding.most))
    if encoding.nan_key:
        finite &= keys != word(encoding.nan_key)
    return finite


def _bits_in(tiling: Tiling, buffer: Any) -> Bits:
    """The tiled scalars as unsigned integers, by row, column and lane."""
    size = tiling.encoding.size
    shape = (tiling.rows, tiling.columns, tiling.lanes)
    strides = (tiling.row_stride, tiling.column_stride, size)
    return np.ndarray(shape, f"u{size}", buffer, tiling.start, strides)


def _groups(tiling: Tiling) -> Iterator[_TileGroup]:
    """Small tiles share a block, and a large one has several."""
    most = max(1, _BLOCK_BYTES // tiling.column_stride)
    width = max(1, most // tiling.tile_columns) * tiling.tile_columns
    height = max(1, most // min(width, tiling.columns))
    for left in range(0, tiling.columns, width):
        right, first = min(left + width, tiling.columns), left // tiling.tile_columns
        starts = np.arange(0, right - left, tiling.tile_columns)
        spans = _slices(left, right, most)
        for row, rows in enumerate(_slices(0, tiling.rows, tiling.tile_rows)):
            blocks = list(itertools.product(_slices(rows.start, rows.stop, height), spans))
            yield _TileGroup((row, slice(first, first + len(starts))), blocks, starts)


def _slices(start: int, stop: int, most: int) -> list[slice]:
    return [slice(at, min(at + most, stop)) for at in range(start, stop, most)]


def _differences(bits: Bits, others: Bits, group: _TileGroup) -> NDArray[np.bool_]:
    differs = np.zeros(len(group.starts), bool)
    for block in group.blocks:
        if not _is_bytewise_equal(bits[block], others[block]):
            differs |= _by_tile(np.logical_or, bits[block] != others[block], group.starts)
            if differs.all():
                break
    return differs


def _is_bytewise_equal(block: Bits, other: Bits) -> bool:
    """Whether they are close-packed and equal, gaps included. It is quicker than NumPy's test."""
    last = sum((size - 1) * stride for size, stride in zip(block.shape, block.strides, strict=True))
    nbytes = last + block.itemsize
    return nbytes <= 4 * block.nbytes and not _memcmp(block.ctypes.data, other.ctypes.data, nbytes)


def _candidates(tiling: Tiling, bits: Bits, groups: Sequence[_TileGroup]) -> Bits:
    """Three scalars of each tile, among which are those with the least and the greatest key.

    They come from integer reductions, which are the quickest, and tell -0 from 0.
    """
    encoding = tiling.encoding
    signed = bits.view(f"i{encoding.size}") if encoding.sign else bits
    is_float = encoding.negative_flip != encoding.positive_flip
    corners = bits[:: tiling.tile_rows, :: tiling.tile_columns, 0]
    found = np.array([corners] * 3)
    for place, blocks, starts in groups:
        least, greatest = found[0][place].view(signed.dtype), found[1][place].view(signed.dtype)
        most_negative = found[2][place]
        for block in blocks:
            np.minimum(least, _by_tile(np.minimum, signed[block], starts), out=least)
            np.maximum(greatest, _by_tile(np.maximum, signed[block], starts), out=greatest)
            if is_float and least.min() < 0:
                unsigned = _by_tile(np.maximum, bits[block], starts)
                np.maximum(most_negative, unsigned, out=most_negative)
    return found


def _extremes(encoding: Encoding, bits: Bits, group: _TileGroup) -> tuple[Bits, Bits, Bits]:
    """Each tile's least and greatest finite key, and whether it has any that is not finite."""
    lows, highs, not_finite, word = [], [], [], bits.dtype.type
    for block in group.blocks:
        keys = keys_of(encoding, bits[block])
        finite = _is_finite(encoding, keys)
        lows.append(_by_tile(np.minimum, np.where(finite, keys, word(encoding.mask)), group.starts))
        highs.append(_by_tile(np.maximum, np.where(finite, keys, word(0)), group.starts))
        not_finite.append(~_by_tile(np.logical_and, finite, group.starts))
    return np.min(lows, axis=0), np.max(highs, axis=0), np.max(not_finite, axis=0)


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
