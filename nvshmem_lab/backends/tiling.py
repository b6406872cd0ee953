"""What a view asks a PE to reduce, and the layout of the answer."""

from __future__ import annotations

from typing import NamedTuple

# A reduced tile is four 64-bit words: its least and greatest finite key, whether it holds anything
# that is not finite, and a fingerprint. With nothing finite, the least is above the greatest.
# All PEs hold the same bits in a tile when their fingerprints are equal.
LOW, HIGH, NOT_FINITE, FINGERPRINT = range(4)
WORDS = 4


class Encoding(NamedTuple):
    """How the bits of a scalar of `size` bytes become a key: an unsigned number in the same order.

    The key is `(bits ^ flip) & mask`, and the `sign` bit chooses the flip. Finite values have the
    keys from `least` to `most`, except for `nan_key` if that is not 0.
    """

    size: int
    mask: int
    sign: int
    positive_flip: int
    negative_flip: int
    least: int
    most: int
    nan_key: int = 0


class Tiling(NamedTuple):
    """Rows and columns of elements, cut into tiles. An element is `lanes` scalars in a row.

    `start` and the strides are in bytes.
    """

    start: int
    rows: int
    columns: int
    lanes: int
    row_stride: int
    column_stride: int
    tile_rows: int
    tile_columns: int
    encoding: Encoding

    @property
    def shape(self) -> tuple[int, int]:
        """How many tiles there are, down and across."""
        return -(-self.rows // self.tile_rows), -(-self.columns // self.tile_columns)

    @property
    def nbytes(self) -> int:
        """From the start of the first element to the end of the last."""
        last = (self.rows - 1) * self.row_stride + (self.columns - 1) * self.column_stride
        return last + self.lanes * self.encoding.size
