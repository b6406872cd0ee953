"""What the notebook's process pickles for GPU workers. Only a worker goes on to load CUDA."""

from __future__ import annotations

from collections.abc import Sequence
from pickle import PickleBuffer
from typing import NamedTuple

from ...compiler.ptx.sites import Sites
from ...compiler.ptx.variables import VariableSymbol
from ..contract import Device
from .host.placement import GpuAssignment


class GpuCode(NamedTuple):
    """A program as it is sent to GPU workers."""

    image: PickleBuffer  # so that it travels as bulk data
    uses_nvshmem: bool
    arch: str
    sites: Sites
    variables: tuple[VariableSymbol, ...] = ()


def make_device(assignments: Sequence[GpuAssignment], pe: int, barrier: int) -> Device:
    from .worker.device import GpuDevice

    return GpuDevice(pe, assignments, barrier)
