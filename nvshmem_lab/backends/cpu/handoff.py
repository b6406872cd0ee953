"""What the notebook's process pickles for CPU workers."""

from __future__ import annotations

from ..contract import Device


def make_device(pes: int, arena: int, barrier: int, version: tuple[int, ...], pe: int) -> Device:
    from .device import CpuDevice

    return CpuDevice(pe, pes, arena, barrier, version)
