"""NVSHMEM's functions, declared in the way that PyTorch's `_nvshmem_triton` declares them.

Addresses are int64, every function returns an int32, and helpers lie outside the kernel's file.
"""

import triton
import triton.language as tl
from triton.language import core

LIBRARIES = {"libnvshmem_device": "libnvshmem_device.bc"}


@core.extern
def call(symbol, *arguments, _semantic=None):
    values = [_semantic.to_tensor(each) for each in arguments]
    overloads = {tuple(each.dtype for each in values): (symbol.value, tl.int32)}
    return core.extern_elementwise("", "", values, overloads, False, _semantic=_semantic)


@triton.jit
def put_floats(to, source, n, pe):
    return call("nvshmemx_putmem_block", to.to(tl.int64), source.to(tl.int64), n * 4, pe)


class WithLibraries(triton.runtime.KernelInterface):
    """What @requires_nvshmem makes of a kernel."""

    def __init__(self, jit_func):
        self.jit_func, self.extern_libs = jit_func, LIBRARIES
