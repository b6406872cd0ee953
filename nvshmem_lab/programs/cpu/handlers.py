"""Every call that a program on the CPU can make."""

from __future__ import annotations

from . import (  # noqa: F401 (importing them registers their calls)
    cuda_copies,
    cuda_device,
    cuda_graphs,
    cuda_kernels,
    cuda_memory,
    cuda_streams,
    driver_calls,
    nvshmem_calls,
    nvshmem_setup,
    observed_calls,
)
from .calls import HANDLERS, Handler, plain_name


def handler_for(symbol: str) -> Handler | None:
    return HANDLERS.get(plain_name(symbol))
