"""A launch's grid, block and shared memory, held against CUDA's limits."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...backends.contract import MOST_CLUSTER_BLOCKS, Dim3, Limits
from ...compiler.frontend.signatures import Signature
from ...errors import ArgumentError
from ..values import PeRows, is_integer, rows_for

Extent = int | Sequence[int] | PeRows

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS = 1024


class Geometry(NamedTuple):
    """A launch's shape. `shared` is its dynamic shared memory, in bytes."""

    grid: Dim3
    block: Dim3
    shared: int

    @classmethod
    def _checked(cls, grid: Extent, block: Extent, shared: int) -> Geometry:
        if not is_integer(shared) or not 0 <= shared < 2**31:
            raise ArgumentError(f"shared must be a number of bytes, not {shared!r}")
        geometry = cls(
            _dim3("grid", grid, _MAX_GRID), _dim3("block", block, _MAX_BLOCK), int(shared)
        )
        if geometry.block_size > _MAX_THREADS:
            raise ArgumentError(
                f"a block has at most {_MAX_THREADS} threads, and {block} is {geometry.block_size}"
            )
        return geometry

    def on_each(self, pes: int) -> list[Geometry]:
        return [self] * pes

    def largest(self) -> tuple[int, int]:
        """The most threads, and the most blocks, that a PE gets."""
        return math.prod(self.grid + self.block), math.prod(self.grid)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_size(self) -> int:
        return math.prod(self.block)

    def require_suits(self, kernel: Signature) -> None:
        if kernel.block and (self.block != kernel.block or self.shared < kernel.shared):
            needed = Geometry(self.grid, kernel.block, kernel.shared)
            raise ArgumentError(f"{kernel.name} was compiled to run as {needed}, not as {self}")

    def is_cooperative(self, limits: Limits, kernel: Signature) -> bool:
        """Whether to launch it so that all its blocks are resident at once."""
        fits = self.blocks <= limits.resident_blocks
        return kernel.synchronises or (kernel.may_synchronise and fits)

    def require_within(self, limits: Limits, kernel: Signature) -> None:
        if self.block_size > limits.threads:
            raise ArgumentError(
                f"{kernel.name} can run at most {limits.threads} threads a block, given its "
                f"registers and __launch_bounds__, not {self.block_size}"
            )
        if self.shared > limits.shared:
            raise ArgumentError(
                f"{kernel.name} can have at most {limits.shared} bytes of dynamic shared memory, "
                f"not {self.shared}"
            )
        self._require_whole_clusters(limits, kernel)
        if kernel.synchronises and self.blocks > limits.resident_blocks:
            raise ArgumentError(
                f"{kernel.name} waits for other blocks or PEs, so all its blocks must be resident "
                f"at once. With {self.block_size} threads a block, the largest grid that fits is "
                f"{limits.resident_blocks} blocks, not {self.blocks}. Use a grid-stride loop."
            )

    def _require_whole_clusters(self, limits: Limits, kernel: Signature) -> None:
        size = math.prod(limits.cluster)
        if size == 1:
            return
        has = f"{kernel.name} has clusters of {_spelled(limits.cluster)} blocks"
        if size > MOST_CLUSTER_BLOCKS:
            raise ArgumentError(f"{has}, and a cluster holds at most {MOST_CLUSTER_BLOCKS}")
        if any(blocks % width for blocks, width in zip(self.grid, limits.cluster, strict=True)):
            raise ArgumentError(
                f"{has}, so its grid must be a multiple of that, not {_spelled(self.grid)}"
            )
        if not limits.resident_blocks:
            raise ArgumentError(f"{has}, and with {self.block_size} threads a block not one fits")

    @functools.lru_cache(256)  # noqa: B019  (every launch has a title)
    def __str__(self) -> str:
        shared = f", {self.shared}" if self.shared else ""
        return f"<<<{_spelled(self.grid)}, {_spelled(self.block)}{shared}>>>"


class PerPeGeometry(NamedTuple):
    """A launch's shape, of which at least one part is a `PerPE`."""

    grid: Any
    block: Any
    shared: Any

    def on_each(self, pes: int) -> list[Geometry]:
        parts = [_for_each(name, part, pes) for name, part in zip(self._fields, self, strict=True)]
        return [Geometry._checked(*own) for own in zip(*parts, strict=True)]

    def largest(self) -> tuple[int, int]:
        pes = next(len(part) for part in self if isinstance(part, PeRows))
        threads, blocks = zip(*(shape.largest() for shape in self.on_each(pes)), strict=True)
        return max(threads), max(blocks)

    def __str__(self) -> str:
        parts = self if isinstance(self.shared, PeRows) or self.shared else self[:2]
        spelled = (f"per_pe({p.tolist()})" if isinstance(p, PeRows) else str(p) for p in parts)
        return f"<<<{', '.join(spelled)}>>>"


def geometry_of(grid: Extent, block: Extent, shared: Any = 0) -> Geometry | PerPeGeometry:
    if type(grid) is type(block) is type(shared) is int:
        return _remembered(grid, block, shared)
    for part in (grid, block, shared):
        if isinstance(part, PeRows):
            geometry = PerPeGeometry(grid, block, shared)
            geometry.on_each(len(part))  # to refuse a bad one now
            return geometry
    return Geometry._checked(grid, block, shared)


_remembered = functools.lru_cache(256)(Geometry._checked)


def _for_each(name: str, part: Any, pes: int) -> list[Any]:
    if not isinstance(part, PeRows):
        return [part] * pes
    rows = rows_for(np.asarray(part), True, pes, name)
    return [row.item() if row.size == 1 else row.tolist() for row in rows]


def _dim3(name: str, extent: Any, limits: Dim3) -> Dim3:
    is_sequence = isinstance(extent, tuple | list) or (
        isinstance(extent, np.ndarray) and extent.ndim
    )
    sizes = list(extent) if is_sequence else [extent]
    if not 1 <= len(sizes) <= 3 or not all(map(is_integer, sizes)):
        advice = " To divide, use //." if isinstance(extent, float) else ""
        if any(isinstance(size, PeRows) for size in sizes):
            advice = " To give each PE its own, pass nl.per_pe([(x, y), …]) for all of it."
        raise ArgumentError(f"{name} must be an int or up to three ints, not {extent!r}.{advice}")
    x, y, z = map(operator.index, sizes + [1] * (3 - len(sizes)))
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if not 1 <= size <= limit:
            raise ArgumentError(f"{name}.{axis} must be from 1 to {limit}, not {size}")
    return x, y, z


def _spelled(extent: Dim3) -> str:
    sizes = list(extent)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return str(sizes[0] if len(sizes) == 1 else tuple(sizes))
