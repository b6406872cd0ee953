"""What the notebook's process pickles for GPU workers. Only a worker goes on to load CUDA."""

from __future__ import annotations

from collections.abc import Sequence

from ..contract import Device
from .topology.placement import GpuAssignment


def make_device(assignments: Sequence[GpuAssignment], pe: int, barrier: int) -> Device:
    from .worker.device import GpuDevice

    return GpuDevice(pe, assignments, barrier)
