"""The device calls that NVSHMEM has gained since its oldest supported release, and maxloc."""

import numpy as np
import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.toolchain import installation

SOURCE = """\
#include <nvshmem.h>
#include <nvshmemx.h>
__global__ void sums(half* h, float* f, double* d, double* old) {
    nvshmemx_half_atomic_add(h + threadIdx.x % 2, half(0.5f + threadIdx.x % 2), 0);
    nvshmemx_float_atomic_add(f, 0.25f, 0);
    old[threadIdx.x] = nvshmemx_double_atomic_fetch_add(d, 1.5, 0);
}
__global__ void ring(int* box, uint64_t* flag, int* got, int how) {
    const int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
    nvshmem_int_p(box + threadIdx.x, 100 * nvshmem_my_pe() + threadIdx.x, next);
    if (how == 0) nvshmemx_fence_block();
    if (how == 1) nvshmemx_quiet_block();
    if (how == 2) nvshmemx_fence_warp(), __syncthreads();
    if (how == 3) nvshmemx_quiet_warp(), __syncthreads();
    if (how == 4) nvshmemx_flush_block();
    if (threadIdx.x == 0) nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, next);
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    got[threadIdx.x] = box[threadIdx.x];
}
__global__ void reuse(int* box, int* source, bool flushes) {
    for (int n = 0; n < 2; ++n) {
        source[0] = source[1] = source[2] = n + 1;
        nvshmem_int_put_nbi(box + 3 * n, source, 3, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
        if (flushes) nvshmemx_flush();
    }
    nvshmem_quiet();
}
__global__ void hints(int* out, uint64_t* counter) {
    __shared__ alignas(16) char lent[2048];
    nvshmemx_give_smem(lent, sizeof(lent));
    nvshmemx_region_attrs_t attributes = NVSHMEMX_REGION_ATTRS_INITIALIZER;
    attributes.hints = NVSHMEMX_REGION_HINT_BATCH_RMA;
    nvshmemx_region_handle_t region, nested;
    int* own = out + 7 * threadIdx.x;
    own[0] = nvshmemx_region_start_block(&region, &attributes);
    own[1] = nvshmemx_region_start_block(&nested, nullptr);
    nvshmemx_region_is_active(attributes.hints, own + 2);
    own[3] = nvshmemx_region_stop_block(region);
    own[4] = nvshmemx_region_stop_block(region);
    nvshmemx_region_is_active(attributes.hints, own + 5);
    own[6] = nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM);
    nvshmemx_release_smem();
    if (threadIdx.x == 0) nvshmemx_signal_counted_reset(counter);
}
"""


@pytest.fixture
def module(pool):
    if pool.backend == "gpu" and installation.nvshmem_version() < (3, 9, 1):
        pytest.skip("needs NVSHMEM 3.9.1")
    return pool.compile(SOURCE)


@pytest.fixture
def checked(pool, module):
    if pool.backend == "gpu":
        pytest.skip("the checker runs on the CPU")
    return lambda name, threads: module[name][1, threads].options(check=True)


def ring_arrays(pool):
    return pool.zeros(64, "int32"), pool.zeros(1, "uint64"), pool.zeros(64, "int32")


def test_floating_point_atomics_add_up(pool, module):
    h, f, d = pool.zeros(2, "float16"), pool.zeros(1, "float32"), pool.zeros(1, "float64")
    result = module["sums"][1, 32](h, f, d, pool.zeros(32, "float64"))
    assert result["h"].numpy()[0].tolist() == [32, 96]
    assert (result["f"].numpy()[0, 0], result["d"].numpy()[0, 0]) == (32, 192)
    assert sorted(np.ravel(result["old"].numpy())) == [1.5 * n for n in range(128)]


@pytest.mark.parametrize("how", range(4))
def test_a_groups_fence_or_quiet_covers_all_its_threads(pool, module, how):
    kernel = module["ring"][1, 64].options(check=pool.backend == "cpu")
    got = kernel(*ring_arrays(pool), how)["got"].numpy()
    assert got.tolist() == [[100 * ((pe - 1) % 4) + n for n in range(64)] for pe in range(4)]


def test_a_flush_frees_the_source(pool, module):
    kernel = module["reuse"][1, 1].options(check=pool.backend == "cpu")
    box = kernel(pool.zeros(6, "int32"), pool.zeros(3, "int32"), True)["box"].numpy()
    assert box.tolist() == [[1, 1, 1, 2, 2, 2]] * 4


def test_with_no_flush_the_source_is_still_in_use(pool, checked):
    with pytest.raises(nl.KernelFault, match="non-blocking"):
        checked("reuse", 1)(pool.zeros(6, "int32"), pool.zeros(3, "int32"), False)


def test_a_flush_does_not_order_puts(pool, checked):
    with pytest.raises(nl.KernelFault, match=r"box\["):
        checked("ring", 64)(*ring_arrays(pool), 4)


def test_regions_and_shared_memory_answer_as_documented(pool, module):
    kernel = module["hints"][1, 64].options(check=pool.backend == "cpu")
    result = kernel(pool.zeros((64, 7), "int32"), pool.scatter([7] * 4, "uint64"))
    assert (result["out"].numpy() == [0, 1, 1, 0, 1, 0, 32768]).all()
    assert not result["counter"].numpy().any()


def test_maxloc_gives_every_pe_the_pair_with_the_greatest_value(pool):
    source = """#include <nvshmem.h>
        __global__ void k(double2* best, double2* own) {
            const double values[] = {0, 7, 8, 3};
            if (threadIdx.x == 0) *own = {values[nvshmem_my_pe()], 10.0 + nvshmem_my_pe()};
            __syncthreads();
            nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, best, own, 1);
        }"""
    kernel = pool.compile(source)["k"][1, 32].options(check=pool.backend == "cpu")
    best = kernel(pool.zeros(2, "float64"), pool.zeros(2, "float64"))["best"].numpy()
    assert best.tolist() == [[8, 12]] * 4
