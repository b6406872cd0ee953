"""Kernels from files, and CUDA that another compiler wrote."""

import numpy as np
import pytest

import nvshmem_lab as nl
from tests.binaries import (
    GREET,
    SCALE,
    fatbin,
    needs_nvcc,
    needs_nvshmem,
    relocatable_greet,
    written,
)

GRID_SYNC = """\
#include <cooperative_groups.h>

extern "C" __global__ void reverse(int* x) {
    int mine = x[blockIdx.x];
    cooperative_groups::this_grid().sync();
    x[gridDim.x - 1 - blockIdx.x] = mine;
}
"""

# In the manner of TVM's code generator.
GENERATED = """\
#include <nvshmem.h>
#include <nvshmemx.h>
#ifdef _WIN32
  using uint = unsigned int;
  using int64_t = long long;
#else
  #define uint unsigned int
  #define int64_t long long
  #define uint64_t unsigned long long
#endif

__forceinline__ __device__ int32_t wrapped_my_pe() { return nvshmem_my_pe(); }
__forceinline__ __device__ void wrapped_put(void* to, void* from, size_t nbytes, int pe) {
  nvshmem_putmem_nbi(to, from, nbytes, pe);
}

extern "C" __global__ void __launch_bounds__(32) main_kernel(float* __restrict__ A, float* __restrict__ B, int64_t n);
extern "C" __global__ void __launch_bounds__(32) main_kernel(float* __restrict__ A, float* __restrict__ B, int64_t n) {
  alignas(64) uint at[1];
  at[0] = ((uint)threadIdx.x);
  if (((int64_t)at[0]) < n) {
    wrapped_put((&(B[at[0]])), (&(A[at[0]])), (uint64_t)4, ((wrapped_my_pe() + 1) % 4));
  }
  nvshmem_quiet();
}
"""

TRANSPOSE = """\
__global__ void moves(unsigned short* loaded, unsigned short* stored) {
    __shared__ __align__(16) unsigned short in[128], out[128];
    for (int i = threadIdx.x; i < 128; i += 32) in[i] = i;
    __syncwarp();
    unsigned from = __cvta_generic_to_shared(in + threadIdx.x % 16 * 8), a, b;
    unsigned to = __cvta_generic_to_shared(out + threadIdx.x % 16 * 8);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" LOAD ".shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(from) : "memory");
    asm volatile("stmatrix.sync.aligned.m8n8.x2" STORE ".shared.b16 [%0], {%1, %2};" :: "r"(to), "r"(a), "r"(b) : "memory");
    __syncwarp();
    ((unsigned*)loaded)[threadIdx.x] = a;
    ((unsigned*)loaded)[32 + threadIdx.x] = b;
    for (int i = threadIdx.x; i < 128; i += 32) stored[i] = out[i];
}
"""

X = np.arange(4, dtype=np.float32)


def from_file(pool, folder, kind, source=SCALE):
    if kind == "cubin" and pool.backend == "cpu":
        pytest.skip("the CPU backend cannot run a cubin")
    code = source if kind == "cu" else getattr(nl.compile(source, arch=pool.arch), kind)
    return pool.compile(written(folder, f"k.{kind}", code))


def scaled(module):
    return module["scale"][1, 4](X, np.float32(2), np.int32(3))


@pytest.mark.parametrize("kind", ["cu", "ptx", "cubin"])
def test_a_file_runs(pool, kind, tmp_path):
    module = from_file(pool, tmp_path, kind)
    result = scaled(module)
    assert result["x" if kind == "cu" else "arg0"].tolist() == [[0, 2, 4, 3]] * 4
    y = pool.zeros(2, "float64")
    module["offset"][1, 2](y, [1, 2], 2**40)
    assert y.pe(3).tolist() == [2**40 + 1, 2**40 + 2]
    assert module["scale"].registers > 0


@needs_nvcc
def test_a_fatbin_runs(pool, tmp_path):
    targets = f"-gencode=arch=compute_75,code=[{pool.arch},compute_75]"
    module = pool.compile(fatbin(tmp_path, targets, "--compress-mode=none"))
    assert scaled(module)["arg0"].tolist() == [[0, 2, 4, 3]] * 4


def test_a_binarys_scalars_must_have_its_sizes(pool, tmp_path):
    scale = from_file(pool, tmp_path, "ptx")["scale"][1, 4]
    two, three = np.float32(2), np.int32(3)
    for arguments, cause in [
        ((X, 2.0, three), "needs a NumPy scalar of 4 bytes, .* got a Python float"),
        ((X, np.float64(2), three), "needs a NumPy scalar of 4 bytes"),
        ((X, X, three), "needs a NumPy scalar of 4 bytes"),
        (([1.0], two, three), "has no element type for a list"),
        ((X, two, nl.per_pe([1, 2, 3, 4])), "Give nl.per_pe a dtype"),
        ((X, two), "arg2` is missing"),
    ]:
        with pytest.raises(nl.ArgumentError, match=cause):
            scale(*arguments)
    x = pool.full(4, 1, "float32")
    scale(x, nl.per_pe([1, 2, 3, 4], "float32"), three)
    assert x.numpy()[:, 0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_a_binary_that_may_synchronise_is_launched_cooperatively(pool, kind, tmp_path):
    reverse = from_file(pool, tmp_path, kind, GRID_SYNC)["reverse"]
    assert reverse[3, 1](np.int32([1, 2, 3]))["arg0"].tolist() == [[3, 2, 1]] * 4


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_a_binarys_grid_may_be_more_than_is_resident(pool, kind, tmp_path):
    x, n = pool.full(1 << 20, 1, "float32"), np.int32(1 << 20)
    from_file(pool, tmp_path, kind)["scale"][4096, 256](x, np.float32(2), n)
    assert (x.numpy() == 2).all()


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_a_quick_build_runs_from_a_file(pool, kind, tmp_path):
    module = from_file(pool, tmp_path, kind, GREET)
    assert module.program.uses_nvshmem
    assert module["greet"][1, 1](np.int32([9]))["arg0"].tolist() == [[3], [0], [1], [2]]


@needs_nvshmem
@pytest.mark.parametrize("kind", ["ptx", "cubin", "linked"])
def test_nvshmems_own_code_needs_a_gpu(pool, kind, tmp_path):
    product = "ptx" if kind == "ptx" else "cubin"
    path = written(tmp_path, f"k.{product}", relocatable_greet(product, pool.arch))
    if kind == "linked":
        path.write_bytes(nl.compile(path).image)
    if pool.backend == "cpu":
        with pytest.raises(nl.Unsupported, match="only a GPU can run"):
            pool.compile(path)
    else:
        result = pool.compile(path)["greet"][1, 1](np.int32([9]))
        assert result["arg0"].tolist() == [[3], [0], [1], [2]]


def test_a_cubin_for_another_gpu_is_refused(pool, tmp_path):
    other = "sm_75" if pool.arch != "sm_75" else "sm_80"
    with pytest.raises(nl.Unsupported, match=f"k.cubin holds a cubin for {other}, which"):
        pool.compile(written(tmp_path, "k.cubin", nl.compile(SCALE, arch=other).cubin))


def test_options_on_a_binary(pool, tmp_path):
    scale = from_file(pool, tmp_path, "ptx")["scale"][1, 4]
    arguments = (X, np.float32(2), np.int32(4))
    assert scale.options(repeats=2).time(*arguments).samples_ms.shape == (4, 2)
    with pytest.raises(nl.Unsupported, match="a trace records the NVSHMEM calls in CUDA C"):
        scale.options(trace=True)(*arguments)
    with pytest.raises(nl.KernelFault, match="out-of-bounds"):
        scale.options(check=True)(X[:2], *arguments[1:])


def test_any_other_object_is_refused(pool):
    for source in (print, b"\x7fELF", 3):
        with pytest.raises(nl.ArgumentError, match=r"\.fatbin.*@triton\.jit.*cuTile kernel; not "):
            pool.compile(source)


def test_cuda_in_the_manner_of_tvm(pool):
    a = pool.scatter(np.arange(8, dtype=np.float32))
    result = pool.compile(GENERATED)["main_kernel"][1, 32](a, np.zeros(2, np.float32), 2)
    assert result["B"].tolist() == [[6, 7], [0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(("load", "store"), [("", ".trans"), (".trans", "")])
def test_the_matrix_moves_that_triton_uses(pool, load, store):
    if int(pool.arch[3:]) < 90:
        pytest.skip("stmatrix needs sm_90")
    moves = pool.compile(TRANSPOSE, defines={"LOAD": f'"{load}"', "STORE": f'"{store}"'})["moves"]
    result = moves[1, 32](*np.zeros((2, 2, 8, 8), np.uint16))
    matrices = np.arange(128).reshape(2, 8, 8)
    assert (result["loaded"] == (matrices.swapaxes(1, 2) if load else matrices)).all()
    assert (result["stored"] == matrices.swapaxes(1, 2)).all()
