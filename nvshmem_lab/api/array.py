"""Memory that every PE has at the same place."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from ..backends.contract import Composite, Pointer
from ..errors import ArgumentError
from ..runtime import values
from ..runtime.sampling import Sampler
from ..runtime.session import Session
from ..runtime.values import Array
from ..support.sizes import strides_of
from ..support.wording import count
from ..views.arrays.summary import EDGE, SHOWN_WHOLE, Column, pe_table
from ..views.arrays.window import Source
from ..workers.commands import Fill, Read, WriteComposite
from .foreign import from_foreign
from .peer import PeerArray
from .per_pe import PerPE

if TYPE_CHECKING:
    import ipywidgets

    from .pool import Pool

_KEPT_BYTES = 8 << 10


class Memory:
    """An array and its views share one of these. The allocation goes when it does."""

    def __init__(self, session: Session, nbytes: int) -> None:
        self.session = session
        self.allocation = session.allocate(nbytes)
        self.changes = 0  # how often it may have been written
        self.target: SymmetricArray | None = None  # if it holds that array's peer pointers
        self.free = weakref.finalize(self, session.drop, self.allocation)


class SymmetricArray:
    """An array on every PE. `shape` and `dtype` describe one PE's copy.

    Make one with a pool's `zeros`, `empty`, `full`, `array` or `scatter`.
    """

    def __init__(
        self,
        pool: Pool,
        memory: Memory,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        start: int = 0,
    ) -> None:
        self.pool = pool
        self.shape = shape
        self.dtype = dtype
        self._memory = memory
        self._start = start

    @classmethod
    def allocate(cls, pool: Pool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> SymmetricArray:
        return cls(pool, Memory(pool.session, math.prod(shape) * dtype.itemsize), shape, dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def numpy(self) -> PerPE:
        """A copy of all PEs' data, with shape `(pes, *shape)`."""
        return self._read(list(range(self.pool.pes))).view(PerPE)

    def pe(self, pe: int) -> Array:
        """A copy of one PE's data."""
        return self._read([values.checked_pe(pe, self.pool.pes)])[0, ...]

    def set(self, data: Any, pe: int | None = None) -> None:
        """Write to one PE, or to all. A `PerPE` gives each its own row."""
        data = data.numpy() if isinstance(data, SymmetricArray) else from_foreign(data)
        is_per_pe = isinstance(data, PerPE)
        rows = values.rows_for(
            values.typed(data, self.dtype, "set"), is_per_pe, self.pool.pes, "set"
        )
        if rows.shape[1:] != self.shape:
            advice = " To give each PE its own row, pass nl.per_pe(data)." * (not is_per_pe)
            raise ArgumentError(
                f"set needs data of shape {self.shape} for a PE, not {rows.shape[1:]}."
                + advice * (rows.shape[2:] == self.shape)
            )
        chosen = range(self.pool.pes) if pe is None else [values.checked_pe(pe, self.pool.pes)]
        raw = [values.raw_bytes(rows[n, ...]) if n in chosen else None for n in range(len(rows))]
        with self._turn():
            self._memory.changes += 1
            self._memory.session.upload(self._offset(), raw)

    def fill(self, value: Any) -> None:
        """Set every element on every PE."""
        element = values.converted(from_foreign(value), self.dtype, "fill")
        if element.ndim:
            raise ArgumentError(f"fill takes one value, not shape {element.shape}. Use set().")
        self.fill_bytes(element.tobytes())

    def fill_bytes(self, pattern: bytes) -> None:
        with self._turn() as workers:
            self._memory.changes += 1
            if self.nbytes:
                workers.ask(Fill(self._offset(), self.nbytes, pattern))

    def free(self) -> None:
        """Release the memory now, with every view of it. Otherwise the last reference does."""
        self._memory.free()

    def peer(self, pe: int | PerPE) -> PeerArray:
        """That PE's copy, to pass for a pointer. With a `PerPE`, each PE gets a peer of its own.

        As from `nvshmem_ptr`, the pointer is null where the GPUs cannot reach each other's memory.
        """
        pes = self.pool.pes
        chosen = [pe] * pes
        if isinstance(pe, PerPE):
            rows = values.rows_for(np.asarray(pe), True, pes, "peer")
            chosen = [row.item() if row.size == 1 else row for row in rows]
        return PeerArray(self, [values.checked_pe(each, pes) for each in chosen])

    def peer_pointers(self) -> SymmetricArray:
        """Each PE's address of this array, as `uint64`, for loads and stores with no NVSHMEM call.

        An address is 0 where the two GPUs cannot reach each other's memory.
        """
        self._offset()
        table = self.allocate(self.pool, (self.pool.pes,), np.dtype(np.uint64))
        table._memory.target = self
        table.lend()
        return table

    @property
    def target(self) -> SymmetricArray | None:
        """The array whose peer pointers this holds, if any."""
        return self._memory.target

    def widget(self) -> ipywidgets.Widget:
        """Every PE's values side by side, to page through and slice."""
        from ..views.arrays.widgets import array_widget

        return array_widget(self.source())

    def source(self, name: str = "array") -> Source:
        return Source(name, self.shape, self.dtype, self.pool.pes, self._sampler())

    def lend(self) -> None:
        """Before code on the PEs gets it, and may write to it."""
        self._memory.changes += 1
        if (target := self._memory.target) is not None:
            target.lend()
            with self._turn() as workers:  # addresses change when the workers are replaced
                pointer, pes = target.pointer(""), range(self.pool.pes)
                entries = tuple((8 * pe, pointer._replace(peer=pe)) for pe in pes)
                table = Composite(bytes(8 * len(pes)), entries)
                workers.ask(WriteComposite(self.whole()._offset(), table))

    def edges(self) -> list[Read]:
        """The parts that a table shows, or all if that costs no more."""
        offset, edge = self._offset(), EDGE * self.dtype.itemsize
        if self.size <= SHOWN_WHOLE or self.nbytes <= _KEPT_BYTES:
            return [Read(offset, self.nbytes)]
        return [Read(offset, edge), Read(offset + self.nbytes - edge, edge)]

    def column(self, name: str, edges: Sequence[NDArray[np.uint8]]) -> Column:
        """From every PE's bytes for each of the `edges`."""
        if len(edges) == 1:
            return Column(name, self.shape, edges[0].view(self.dtype))
        shown = np.concatenate(edges, axis=1).view(self.dtype)
        return Column(name, self.shape, shown, self._sampler())

    def whole(self) -> SymmetricArray:
        """The bytes of the array that this is a view of."""
        nbytes = self._memory.allocation.buffer.nbytes
        return SymmetricArray(self.pool, self._memory, (nbytes,), np.dtype(np.uint8))

    def same_view_of(self, whole: SymmetricArray) -> SymmetricArray:
        return SymmetricArray(whole.pool, whole._memory, self.shape, self.dtype, self._start)

    def pointer(self, name: str) -> Pointer:
        return Pointer(self._memory.allocation.buffer, self._start, name, self.dtype.itemsize)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array with no axes")
        return self.shape[0]

    def __getitem__(self, index: Any) -> SymmetricArray:
        """A view of the same part on every PE. The part must be contiguous."""
        self._offset()
        parts = index if isinstance(index, tuple) else (index,)
        if not all(part is ... or isinstance(part, slice | int | np.integer) for part in parts):
            raise ArgumentError(
                "a SymmetricArray takes only slices and ints. Index .numpy() instead."
            )
        # NumPy works out the geometry, on bytes that are never read.
        whole = as_strided(np.empty(1, np.uint8), self.shape, strides_of(self.shape))
        part = whole[parts if ... in parts else (*parts, ...)]
        if not part.flags.c_contiguous:
            raise ArgumentError(
                f"a kernel sees only a pointer, so a view must be contiguous, and [{index}] of "
                f"shape {self.shape} is not"
            )
        skipped = part.ctypes.data - whole.ctypes.data if part.size else 0
        start = self._start + skipped * self.dtype.itemsize
        return SymmetricArray(self.pool, self._memory, part.shape, self.dtype, start)

    def __setitem__(self, index: Any, data: Any) -> None:
        if np.ndim(data := from_foreign(data)) == 0:
            self[index].fill(data)
        else:
            self[index].set(data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a SymmetricArray lives in the workers, so it has to be copied")
        return np.asarray(self.numpy(), dtype)

    def __iter__(self) -> NoReturn:
        raise TypeError("iterate over .numpy(), which has a row for each PE")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a SymmetricArray lives in its pool's workers: pickle or copy .numpy()")

    def __repr__(self) -> str:
        lost_reason = self._memory.allocation.lost_reason
        where = f"gone: {lost_reason}" if lost_reason else f"on {self.pool.pes} PEs"
        return f"<SymmetricArray {self.dtype}{list(self.shape)}, {where}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if self._memory.allocation.lost_reason:
            return {}
        everyone = range(self.pool.pes)
        edges = [self._memory.session.download(*part, everyone) for part in self.edges()]
        kind = f"{self.dtype}{list(self.shape)} on {count(self.pool.pes, 'PE')}"
        return pe_table("SymmetricArray", kind, [self.column("values", edges)]).forms()

    def _sampler(self) -> Sampler:
        return Sampler(self._memory, self._start, self.dtype)

    def _offset(self) -> int:
        return self._memory.allocation.buffer.offset + self._start

    def _turn(self) -> Any:
        self._offset()  # ArrayLost says more than a closed pool's error would
        return self._memory.session.turn()

    def _read(self, pes: list[int]) -> Array:
        with self._turn():
            rows = self._memory.session.download(self._offset(), self.nbytes, pes)
        return rows.reshape(-1).view(self.dtype).reshape(len(pes), *self.shape)
