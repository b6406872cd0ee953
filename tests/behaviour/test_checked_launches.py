"""`check` on any pool. A GPU pool checks a copy on the CPU first."""

import pytest

import nvshmem_lab as nl

SOURCE = """#include <nvshmem.h>
__global__ void k(int* to, const int* from, int add) {
    nvshmem_int_p(to + threadIdx.x, from[threadIdx.x] + add, (nvshmem_my_pe() + 1) % 4);
    printf("sent\\n");
}"""


def test_a_clean_launch_runs_once_and_a_racy_one_is_refused(pool):
    kernel, x = pool.compile(SOURCE)["k"][1, 1].options(check=True), pool.scatter(range(8), "int32")
    result = kernel(x[1:], x[:1], nl.per_pe([10, 20, 30, 40]))
    assert (result.backend, result.stdout) == (pool.backend, ["sent\n"] * 4)
    assert x.numpy().tolist() == [[0, 46], [2, 10], [4, 22], [6, 34]]
    with pytest.raises(nl.KernelFault, match="race") as caught:
        kernel(x[1:], x[1:], 0)  # two views of one element
    assert (caught.value.lines, len(caught.value.pes)) == ([3], 2)


def test_device_variables_carry_over_between_checked_and_plain_launches(pool):
    kernel = pool.compile("__device__ int n; __global__ void k(int* x) { *x = ++n; }")["k"][1, 1]
    assert [kernel.options(check=check)()["x"][3, 0] for check in (False, True, False)] == [1, 2, 3]
