"""What a GPU PE's Python gets, here laid over the host's memory."""

import ctypes
import pickle

import ml_dtypes
import numpy as np
import pytest

from nvshmem_lab.backends.gpu.worker.device_array import DeviceArray, _capsule_pointer, _TensorHead


def over(host):
    return DeviceArray(
        host.ctypes.data, host.shape, host.dtype, 3, lambda: memoryview(bytearray(host.tobytes()))
    )


@pytest.mark.parametrize(("dtype", "code"), [("int32", 0), ("float16", 2), (ml_dtypes.bfloat16, 4)])
def test_the_capsule_names_the_gpu_and_the_type(dtype, code):
    host = np.zeros((2, 5), dtype)
    capsule = over(host).__dlpack__(stream=1, max_version=(1, 0))
    head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
    fields = [getattr(head, name) for name, _ in head._fields_]
    assert fields == [host.ctypes.data, 2, 3, 2, code]
    assert ctypes.c_uint8.from_address(ctypes.addressof(head) + 21).value == 8 * host.itemsize


def test_it_comes_back_as_numpys_and_never_takes_a_write_that_would_be_lost():
    array = over(host := np.arange(6).reshape(2, 3))
    assert pickle.loads(pickle.dumps(array)).tolist() == host.tolist()
    assert array.__cuda_array_interface__["data"] == (host.ctypes.data, False)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(array)[0] = 1
