import re
import subprocess

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.binaries.resources import resources
from nvshmem_lab.compiler.toolchain import installation
from tests.helpers import needs_nvcc

SOURCE = """\
__device__ __noinline__ int pick(int* data) {
    int copy[50];
    for (int i = 0; i < 50; i++) copy[i] = data[i];
    copy[data[1]] = 4;
    return copy[data[2]];
}
__device__ __noinline__ int branch(int n) { return n < 2 ? n : 3 * branch(n - 1) + branch(n - 2); }

extern "C" {
__global__ void bare(int* data) { *data = 1; }
__global__ void tiled(int* data) {
    __shared__ int tile[100];
    tile[threadIdx.x] = data[1];
    __syncthreads();
    *data = tile[data[2]];
}
__global__ void dynamic(int* data) {
    extern __shared__ int rest[];
    rest[threadIdx.x] = data[1];
    __syncthreads();
    *data = rest[data[2]];
}
__global__ void caller(int* data) { *data = pick(data); }
__global__ void recursive(int* data) { *data = branch(*data); }
}
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_memory_is_what_the_source_declares(arch):
    cubin = nl.compile(SOURCE, arch=arch).cubin
    expected = {
        "bare": (0, 0),
        "tiled": (400, 0),
        "dynamic": (0, 0),
        "caller": (0, 200),
        "recursive": (0, None),
    }
    assert {name: resources(cubin, name)[1:] for name in expected} == expected


@needs_nvcc
def test_the_figures_are_those_that_ptxas_prints(tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    command = [installation.find_nvcc(), "-arch=sm_90", "-cubin", "-Xptxas=-v", "k.cu"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    reports = dict(re.findall(r"entry function '(\w+)'.*?(Used [^\n]*)", log, re.DOTALL))
    for name in ("bare", "tiled", "dynamic", "caller"):
        printed = tuple(
            sum(map(int, re.findall(rf"(\d+) {what}", reports[name])))
            for what in ("registers", "bytes smem", "bytes cumulative stack")
        )
        assert resources((tmp_path / "k.cubin").read_bytes(), name) == printed


@pytest.mark.skipif(not installation.find_nvshmem(), reason="NVSHMEM is not installed")
def test_a_kernel_linked_with_nvshmem_counts_what_it_calls():
    source = SOURCE.replace("*data = tile[data[2]]", "nvshmem_int_p(data, tile[data[2]], 0)")
    alone = resources(nl.compile(SOURCE).cubin, "tiled")
    linked = resources(nl.compile("#include <nvshmem.h>\n" + source).cubin, "tiled")
    assert linked.shared_bytes == 400
    assert linked.registers > alone.registers


def test_what_is_no_kernel_or_no_cubin_is_refused():
    program = nl.compile(SOURCE)
    for symbol in ("missing", "_Z4pickPi"):
        with pytest.raises(nl.ArgumentError, match=f"no kernel with the symbol '{symbol}'"):
            resources(program.cubin, symbol)
    for image in (program.ptx.encode(), program.cubin[:200]):
        with pytest.raises(nl.ArgumentError, match="expected a cubin"):
            resources(image, "bare")
