"""A program as it is sent to GPU workers."""

from __future__ import annotations

from pickle import PickleBuffer
from typing import NamedTuple

from ...compiler.ptx.sites import Sites
from ...compiler.ptx.variables import VariableSymbol


class GpuCode(NamedTuple):
    """An image, with what a worker must know to load it and to report on it."""

    image: PickleBuffer  # so that it travels as bulk data
    uses_nvshmem: bool
    arch: str
    sites: Sites
    variables: tuple[VariableSymbol, ...] = ()
