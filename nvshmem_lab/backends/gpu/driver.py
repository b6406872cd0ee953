"""The driver API, with errors raised rather than returned."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cuda

__all__ = ["CudaError", "checked", "cuda", "device_attribute"]


class CudaError(RuntimeError):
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
