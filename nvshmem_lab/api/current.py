"""The notebook's pool, which the magics and `nl.zeros` and its kin act on."""

from __future__ import annotations

import gc
import threading
from typing import Any

from numpy.typing import DTypeLike

from ..errors import ArgumentError
from ..support.wording import count
from .array import SymmetricArray
from .pool import Pool, check_pe_count


class PoolSlot:
    def __init__(self) -> None:
        self._pool: Pool | None = None
        self._lock = threading.RLock()

    @property
    def running(self) -> Pool | None:
        return None if self._pool is None or self._pool.closed else self._pool

    def get(self) -> Pool:
        with self._lock:
            return self.running or self.replace(Pool())

    def require(
        self,
        pes: int | None = None,
        backend: str | None = None,
        mps: bool | None = None,
        may_discard: bool = False,
        cluster: Any = None,
    ) -> Pool:
        """A pool like this. What is not given stays as it is in the running one."""
        check_pe_count(pes)
        with self._lock:
            old = self.running
            if old is None or cluster not in (None, old.cluster):
                return self.replace(
                    Pool(pes, backend or "auto", mps=mps is not False, cluster=cluster)
                )
            wanted = (
                pes or old.pes,
                old.backend if backend in (None, "auto") else str(backend),
                old.mps if mps is None else mps,
            )
            if wanted == (old.pes, old.backend, old.mps):
                return old
            if not may_discard:
                _refuse_if_it_holds_arrays(old, *wanted[:2])
            return self.replace(
                Pool(*wanted[:2], check=old.check, mps=wanted[2], cluster=old.cluster)
            )

    def replace(self, pool: Pool) -> Pool:
        """The old pool goes only now, so a request that cannot be met costs nothing."""
        with self._lock:
            self.stop()
            self._pool = pool
            return pool

    def stop(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.close()
            self._pool = None


def _refuse_if_it_holds_arrays(pool: Pool, pes: int, backend: str) -> None:
    if pool.session.heap.arrays():
        gc.collect()  # some may be held only by cycles
    if arrays := pool.session.heap.arrays():
        flag = f" --backend {backend}" if backend != pool.backend else ""
        raise ArgumentError(
            f"the pool has {count(pool.pes, 'PE')} on the {pool.backend} backend, and replacing it "
            f"would discard {count(len(arrays), 'live array')}. To do so, run `%pes {pes}{flag}`."
        )


notebook_pool = PoolSlot()


def current_pool() -> Pool:
    """The notebook's pool. It starts on first use."""
    return notebook_pool.get()


def empty(shape: Any, dtype: DTypeLike = "float32") -> SymmetricArray:
    """`Pool.empty` on the notebook's pool."""
    return current_pool().empty(shape, dtype)


def zeros(shape: Any, dtype: DTypeLike = "float32") -> SymmetricArray:
    """`Pool.zeros` on the notebook's pool."""
    return current_pool().zeros(shape, dtype)


def full(shape: Any, value: Any, dtype: DTypeLike | None = None) -> SymmetricArray:
    """`Pool.full` on the notebook's pool."""
    return current_pool().full(shape, value, dtype)


def array(data: Any, dtype: DTypeLike | None = None) -> SymmetricArray:
    """`Pool.array` on the notebook's pool."""
    return current_pool().array(data, dtype)


def scatter(data: Any, dtype: DTypeLike | None = None) -> SymmetricArray:
    """`Pool.scatter` on the notebook's pool."""
    return current_pool().scatter(data, dtype)
