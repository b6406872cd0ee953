"""Python on a pool's PEs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..runtime.arrays import HeapArray
from ..runtime.remote_python import FunctionCall, run_python
from ..runtime.teams import PoolTeam
from .array import SymmetricArray
from .handles import PoolHandle
from .team import Team


def run_on(
    pool: PoolHandle, pes: Sequence[int], call: FunctionCall, timeout: float | None = None
) -> list[Any]:
    return run_python(pool._session, pes, call, _record_of, timeout)


def _record_of(value: object) -> HeapArray | PoolTeam | None:
    if isinstance(value, SymmetricArray):
        return value._array
    return value._team if isinstance(value, Team) else None
