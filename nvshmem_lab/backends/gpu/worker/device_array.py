"""A symmetric array as Python on a GPU PE gets it."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_DLPACK_CUDA, _DLPACK_BFLOAT = 2, 4
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    """The first fields of DLPack's DLTensor."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    ]


class DeviceArray:
    """An array in this PE's GPU memory. `torch.from_dlpack` and `cupy.asarray` make no copy."""

    def __init__(
        self,
        ptr: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        ordinal: int,
        read: Callable[[], memoryview],
    ) -> None:
        self.ptr, self.shape, self.dtype = ptr, shape, dtype
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self._ordinal, self._read = ordinal, read

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return np.frombuffer(self._read(), self.dtype).reshape(self.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface(self.dtype) | {"stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._ordinal

    def __dlpack__(self, *, stream: object = None, copy: bool | None = None, **_: object) -> Any:
        """The pool's own work is done by now, so there is no stream to wait for."""
        if copy:
            raise BufferError("a symmetric array is only exported in place")
        # NumPy makes the capsule and frees it. It never reads the data, so we can relabel that.
        # cuda.core exports bfloat16 only from 1.3, which does not import with CUDA 13.0's bindings.
        is_bfloat = self.dtype.name == "bfloat16"
        interface = self._interface(np.dtype(np.uint16) if is_bfloat else self.dtype)
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface)).__dlpack__()
        head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
        head.device_type, head.device_id = self.__dlpack_device__()
        if is_bfloat:
            head.type_code = _DLPACK_BFLOAT
        return capsule

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("this array is on the GPU, so it has to be copied")
        host = np.asarray(self.numpy(), dtype)
        host.flags.writeable = bool(copy)  # or a write to np.asarray(x) would quietly be lost
        return host

    def __reduce__(self) -> Any:
        return np.array, (self.numpy(),)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray({np.array2string(self.numpy(), separator=', ')}, dtype={self.dtype})"

    def _interface(self, dtype: np.dtype[Any]) -> dict[str, Any]:
        layout = {"shape": self.shape, "typestr": dtype.str, "descr": dtype.descr, "strides": None}
        return layout | {"data": (self.ptr, False), "version": 3}
