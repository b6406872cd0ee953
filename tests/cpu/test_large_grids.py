"""Vector lanes and several cores give what one thread at a time gives, and fail as it fails."""

import os

import numpy as np
import pytest

import nvshmem_lab as nl
from nvshmem_lab.backends.cpu.machine import has_vectors
from nvshmem_lab.backends.cpu.settings import read_settings
from tests.cpu.pools import pool_with
from tests.cpu.random_kernels import INPUT, OUTPUTS, random_kernel

SHAPES = [(64, 1, 1), (7, 5, 3), (16, 16, 1), (33, 1, 1)]
# A race shows how a kernel ran: only in lanes does a thread see what the next one stores.
WITNESS = """__global__ void k(int* x, int* seen, int one, int turns) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = 1;
    float sum = seen[i] = x[i + one];
    for (int n = 0; n < turns; ++n) sum = sum * sum - 1;
    x[i] = sum > 2;
}"""
# Enough work in each block that the grid is spread over cores.
SLOW = """#include <nvshmem.h>
__global__ void k(int* x, int n) {
    const int t = threadIdx.x, b = blockIdx.x;
    unsigned state = b * blockDim.x + t;
    for (int turn = 0; turn < 2000; ++turn) state = state * state + n;
"""


@pytest.fixture(scope="module")
def plain():
    yield from pool_with("never", 1)


@pytest.fixture(scope="module")
def fast():
    yield from pool_with("always", 3)


@pytest.fixture(scope="module")
def automatic():
    yield from pool_with("auto", 1)


def outcome_of(kernel, pool, shape, beyond):
    """What a random kernel gave or how it failed, and whether it began in lanes."""
    threads = 5 * int(np.prod(shape))
    numbers = np.random.default_rng(0).integers(2**32, size=INPUT, dtype="uint32")
    out, witness = pool.zeros(OUTPUTS * threads + 1, "uint32"), pool.zeros(2 * threads + 1, "int32")
    launch = kernel[5, shape].options(timeout=60)
    try:
        stdout = launch(out, numbers, witness, 1, beyond).stdout
        outcome = list(stdout), out.pe(0).tolist()
    except nl.KernelFault as fault:
        outcome = list(fault.result.stdout), str(fault)
    return outcome, bool(witness.pe(0)[threads + 1])


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(3, 60))]
)
def test_a_random_kernel_gives_the_same_in_lanes(plain, fast, seed):
    source = random_kernel(seed)
    scalar, vector = (pool.compile(source)["k"] for pool in (plain, fast))
    for shape in SHAPES:
        for beyond in (0, 1 << 20):
            expected, was_in_lanes = outcome_of(scalar, plain, shape, beyond)
            assert not was_in_lanes
            assert outcome_of(vector, fast, shape, beyond) == (expected, True)


def test_a_whole_warp_stays_in_lanes_through_its_shuffles(plain, fast):
    source = """__global__ void k(int* x, int* seen, int one) {
        int t = threadIdx.x, a = t * t;
        a += __shfl_down_sync(~0u, a, 3) + 2 * __shfl_up_sync(~0u, a, t % 5, 8);
        __syncwarp();
        a = __shfl_xor_sync(~0u, a, 17) + __shfl_sync(~0u, a, a, 16);
        x[t] = a;
        seen[t] = x[t + one];
    }"""

    def outcome(pool):
        x, seen = pool.zeros(81, "int32"), pool.zeros(80, "int32")
        pool.compile(source)["k"][1, 80](x, seen, 1)
        return x.pe(0).tolist(), [bool(each) for each in seen.pe(0)[::32]]

    values, in_lanes = outcome(plain)
    assert in_lanes == [False, False, False]
    assert outcome(fast) == (values, [True, True, False])


# The second warp gathers from two regions in lanes, while the first is suspended in a call.
BESIDE_A_CALL = """#include <nvshmem.h>
__device__ __noinline__ int own_index() { __syncwarp(); return threadIdx.x; }
__global__ void k(int* x, int one) {
    __shared__ int s[64];
    const int t = s[threadIdx.x] = threadIdx.x;
    if (t < 32) { CALL; return; }
    __syncwarp();
    x[t] = (t % 2 == one ? s : x + 64)[t];
}"""


def test_lanes_leave_the_index_of_a_suspended_thread_alone(fast):
    kernel = fast.compile(BESIDE_A_CALL, defines={"CALL": "x[t] = own_index()"})["k"]
    x = kernel[1, 64](np.zeros(128, "int32"), 1)["x"][0]
    assert x[:64].tolist() == [t if t < 32 or t % 2 else 0 for t in range(64)]


def test_lanes_leave_the_line_of_a_suspended_thread_alone(fast):
    call = 'asm volatile("bar.sync 1, 128;")'
    with pytest.raises(nl.KernelFault, match="deadlock") as caught:
        fast.compile(BESIDE_A_CALL, defines={"CALL": call})["k"][1, 64](np.zeros(128, "int32"), 1)
    assert caught.value.lines == [6]


def fault_text(pool, body, grid=200):
    launch = pool.compile(SLOW + body + "\n}")["k"][grid, 64].options(timeout=60)
    with pytest.raises(nl.KernelFault) as caught:
        launch(pool.zeros(grid * 64, "int32"), grid * 64)
    return str(caught.value)


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        # A later lane faults first, and so does a later block.
        (
            "if (b >= 90 && t == 9) x[n + 1] = state; if (b >= 90 && t == 4) x[n + 2] = state;",
            "block 90, thread 4",
        ),
        ("if (b > 70) x[t < 40 ? t : n] = state; assert(b < 71 || t != 2);", "block 71, thread 2"),
        (
            "*(int*)((char*)x + (b > 150 ? 2 : 0) + 4 * (b * 64 + t)) = state;",
            "block 151, thread 0",
        ),
        ("x[b * 64 + t + 5] = state;", "block 199, thread 59"),
        (
            "__shared__ int s[40]; s[t * (b > 99)] = state; __syncthreads(); x[t] = s[0];",
            "block 100, thread 40",
        ),
        # Later blocks never end.
        (
            "x[b == 50 ? n : t] = state; if (b > 50) for (; state != 1; state *= n) x[t] = state | n;",
            "block 50, thread 0",
        ),
    ],
)
def test_a_fault_names_the_thread_that_one_core_would(plain, fast, body, culprit):
    expected = fault_text(plain, body)
    assert culprit in expected
    assert [fault_text(fast, body) for _ in range(3)] == [expected] * 3


def test_a_block_that_is_stuck_on_another_core_is_a_deadlock(plain, fast):
    body = "x[b * 64 + t] = state; if (b == 120 && t % 2) __syncwarp(); else __syncthreads();"
    expected = fault_text(plain, body)
    assert expected.startswith("deadlock")
    assert "block 120" in expected
    assert fault_text(fast, body) == expected


def test_a_timeout_stops_lanes_on_all_cores_and_keeps_the_worker(fast):
    body = "if (b > 100) for (; state != 1; state *= n) x[b * 64 + t] = state;\nx[b * 64 + t] = state;}"
    kernel, x, pids = fast.compile(SLOW + body)["k"], fast.zeros(200 * 64, "int32"), fast.pids
    kernel[1, 64](x, 2)
    with pytest.raises(nl.LaunchTimeout, match="line 6: still running"):
        kernel[200, 64].options(timeout=0.5)(x, 2)
    assert fast.pids == pids


@pytest.mark.parametrize(
    "body",
    [
        "x[b * 64 + t] = state;",
        "nvshmem_int_p(x + b * 64 + t, state, 0);",
        "__shared__ int sum; sum = 0; __syncthreads(); atomicAdd(&sum, state); __syncthreads(); x[b] = sum;",
        # These must stay on one core.
        'if (t == 3) printf("%d: %u\\n", b, state);',
        "if (t == 0) x[1 + atomicAdd(x, 1)] = state;",
        "if (t == 0) { while (b < 199 && !((volatile int*)x)[b + 1]); ((volatile int*)x)[b] = state | 1; }",
    ],
)
def test_a_slow_grid_gives_the_same_on_several_cores(plain, fast, body):
    def outcome(pool):
        x = pool.zeros(200 * 64, "int32")
        launch = pool.compile(SLOW + body + "}")["k"][200, 64].options(timeout=60)
        return list(launch(x, 7).stdout), x.pe(0).tolist()

    assert outcome(fast) == outcome(plain)


@pytest.mark.parametrize("grid", [(7, 5, 11), (1, 1, 300), (1, 19, 17)])
def test_each_block_runs_once_with_its_own_index(automatic, fast, grid):
    source = """    const int number = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + b;
    // `state` is never 1 here. Using it keeps the slow loop.
    if (t == 0 && state != 1) x[number] += 1 + b + 1000 * blockIdx.y + 1000000 * blockIdx.z;
}"""
    z, y, x = np.indices(grid[::-1])
    for pool in (automatic, fast):
        found = pool.zeros(grid[::-1], "int32")
        pool.compile(SLOW + source)["k"][grid, 256](found, 2)
        found.expect(1 + x + 1000 * y + 1000000 * z)


def test_blocks_run_at_the_same_time_on_several_cores(plain, fast):
    """Each block counts in one word with no atomic, and those that overlap lose counts."""
    body = "if (t == 0) count = x[0]; for (int turn = 0; turn < n; ++turn) state *= state + x[1];"
    source = (
        SLOW
        + f"int count; x[2 + b * 64 + t] = state; {body} x[2 + b * 64 + t] = state; if (t == 0) x[0] = count + 1; }}"
    )

    def count(pool):
        x = pool.zeros(2 + 200 * 64, "int32")
        pool.compile(source)["k"][200, 64](x, 3000)
        return x.pe(0)[0]

    assert count(plain) == 200
    assert any(count(fast) < 200 for _ in range(20))


@pytest.mark.skipif(not has_vectors(), reason="this processor has no AVX2")
def test_lanes_are_used_only_for_a_large_grid_that_takes_long(automatic):
    kernel = automatic.compile(WITNESS)["k"]

    def ends_in_lanes(blocks, turns):
        x, seen = automatic.zeros(blocks * 256 + 1, "int32"), automatic.zeros(blocks * 256, "int32")
        kernel[blocks, 256](x, seen, 1, turns)
        return bool(seen.pe(0)[-2])

    assert not ends_in_lanes(64, 1)
    assert ends_in_lanes(256, 20000)
    assert ends_in_lanes(64, 1)
    assert not ends_in_lanes(2, 1)


def test_a_timeout_during_the_build_of_a_vector_form_keeps_the_worker(fast):
    steps = "".join(f"x[t] += x[(t + {n}) % 64 + 64];" for n in range(40))
    kernel = fast.compile(f"__global__ void k(int* x) {{ int t = threadIdx.x; {steps} }}")["k"]
    x, pids = fast.full(128, 1, "int32"), fast.pids
    with pytest.raises(nl.LaunchTimeout):
        kernel[1, 64].options(timeout=0.02)(x)
    kernel[1, 64](x)
    assert x.pe(0)[:64].tolist() == [41] * 64
    assert fast.pids == pids


def test_pes_share_the_cores(monkeypatch):
    monkeypatch.delenv("NVSHMEM_LAB_CPU_CORES", raising=False)
    cores = len(os.sched_getaffinity(0))
    assert 1 <= read_settings(1).cores <= cores
    assert read_settings(cores).cores == read_settings(cores + 1).cores == 1


@pytest.mark.parametrize("setting", ["NVSHMEM_LAB_CPU_CORES=0", "NVSHMEM_LAB_CPU_VECTORS=yes"])
def test_a_bad_setting_is_refused_by_name(monkeypatch, setting):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    with pytest.raises(nl.ArgumentError, match=f"{name} must be .*, not '{value}'"):
        nl.Pool(1, "cpu")
