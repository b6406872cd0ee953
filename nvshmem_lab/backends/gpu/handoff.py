"""What the notebook's process pickles for GPU workers. Only a worker goes on to load CUDA."""

from __future__ import annotations

from typing import NamedTuple

from ...compiler.sites import Sites
from ..contract import Device


class GpuCode(NamedTuple):
    image: bytes
    uses_nvshmem: bool
    arch: str
    sites: Sites


def make_device(pes: int, gpus: int, barrier: int, pe: int) -> Device:
    from .device import GpuDevice

    return GpuDevice(pe, pes, gpus, barrier)
