"""Picks the backend for a pool."""

from __future__ import annotations

from ..errors import ArgumentError, Unsupported
from ..support.wording import listed
from .contract import Backend
from .gpu.backend import GpuBackend, gpu_problem

BACKENDS = ("auto", "gpu")


def open_backend(name: str, pes: int | None, use_mps: bool) -> Backend:
    if name not in BACKENDS:
        raise ArgumentError(f"backend must be {listed(map(repr, BACKENDS), 'or')}, not {name!r}")
    if problem := gpu_problem():
        raise Unsupported(f"there is no usable GPU: {problem}")
    return GpuBackend(pes, use_mps)


def explain_auto() -> str:
    """What "auto" picks here."""
    if problem := gpu_problem():
        raise Unsupported(f"there is no usable GPU: {problem}")
    return "auto picks gpu"
