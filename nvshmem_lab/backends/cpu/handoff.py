"""What the notebook's process pickles for CPU workers."""

from __future__ import annotations

from ..contract import Device


def make_device(pes: int, version: tuple[int, ...], pe: int, arena: int, barrier: int) -> Device:
    from .worker.device import CpuDevice

    return CpuDevice(pe, pes, arena, barrier, version)
