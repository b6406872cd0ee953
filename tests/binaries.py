"""Binaries for tests, made the ways that users make them."""

import functools
import subprocess

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.nvshmem import real_headers
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.compiler.toolchain.compilers import CompileJob, compiler_named

needs_nvshmem = pytest.mark.skipif(
    not installation.find_nvshmem(), reason="NVSHMEM is not installed"
)

needs_nvcc = pytest.mark.skipif(
    not installation.find_nvcc()
    or compiler_named("nvcc").version()[0] != installation.cuda_major(),
    reason="there is no nvcc of the installed CUDA's major version",
)

SCALE = """\
extern "C" __global__ void scale(float* x, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
}

namespace ops {
__global__ void offset(double* y, const short* x, long long by) { y[threadIdx.x] = x[threadIdx.x] + by; }
}
"""

_GREET = """
extern "C" __global__ void greet(int* x) {
    nvshmem_int_p(x, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}
"""
GREET = "#include <nvshmem.h>" + _GREET
# The part of the real headers that has point-to-point calls takes a sixth of their time.
_INLINED_GREET = f"""{real_headers.PRELUDE}
#if __has_include(<device/nvshmem_defines.h>)
#include <device/nvshmem_defines.h>
#else
#include <nvshmem.h>
#endif{_GREET}"""


def written(folder, name, data):
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


@functools.cache
def relocatable_greet(product, arch):
    """With NVSHMEM's real headers, and still in need of its device library."""
    job = CompileJob(
        _INLINED_GREET, {}, arch, product, True, (installation.require_nvshmem().include,)
    )
    output = compiler_named("nvrtc").compile(job)
    assert output.code, output.log
    return output.code


def fatbin(folder, *flags, source=SCALE):
    """From PTX, which spares nvcc its front end."""
    ptx = written(folder, "input.ptx", nl.compile(source, arch="sm_75", compiler="nvcc").ptx)
    path = folder / "kernels.fatbin"
    subprocess.run([installation.find_nvcc(), "-fatbin", *flags, ptx, "-o", path], check=True)
    return path
