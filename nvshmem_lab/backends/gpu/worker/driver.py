"""The driver API, with errors raised rather than returned."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import Any

from cuda.bindings import driver as cuda

__all__ = ["CudaError", "checked", "cuda", "device_attribute", "new_stream", "packed"]


class CudaError(RuntimeError):
    """An error of the driver API."""

    def __init__(self, status: Any) -> None:
        description = cuda.cuGetErrorString(status)[1] or b""
        super().__init__(f"{status.name} ({description.decode()})")
        self.name: str = status.name


def checked(reply: tuple[Any, ...]) -> Any:
    if reply[0]:
        raise CudaError(reply[0])
    return reply[1] if len(reply) == 2 else reply[1:]


def device_attribute(name: str) -> int:
    key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(cuda.cuDeviceGetAttribute(key, checked(cuda.cuCtxGetDevice()))))


def new_stream() -> Any:
    return checked(cuda.cuStreamCreate(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))


class Arguments:
    """A kernel's arguments as a launch takes them: `address` is that of a pointer to each."""

    def __init__(self, *values: bytes) -> None:
        self._values = ctypes.create_string_buffer(b"".join(values))
        starts = itertools.accumulate(map(len, values), initial=ctypes.addressof(self._values))
        self._pointers = (ctypes.c_void_p * (len(values) + 1))(*starts)
        self.address = ctypes.addressof(self._pointers)


packed = functools.lru_cache(64)(Arguments)
