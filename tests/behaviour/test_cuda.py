"""CUDA C++ features, which must work alike on every backend."""

import numpy as np
import pytest

from nvshmem_lab.compiler.toolchain import installation


@pytest.fixture(params=[False, True], ids=["plain", "checked"])
def run(pool, request):
    """Launches `k` and gives its first array. All these programs are correct, so a check finds nothing."""

    def launch(source, grid=1, block=1, *arguments):
        kernel = pool.compile(source)["k"][grid, block]
        result = kernel.options(timeout=25, check=request.param)(*arguments)
        return result[next(iter(result))]

    return launch


def test_each_pe_has_its_own_device_variables_and_they_last(pool):
    source = """#include <nvshmem.h>
        __device__ int total = 100;
        __device__ int* where = &total;
        __constant__ struct { char tag; const char* text; } info = {1, "abc"};
        __global__ void k(int* out) { *where += nvshmem_my_pe(); *out = total + info.text[info.tag]; }"""
    kernel = pool.compile(source)["k"][1, 1]
    kernel()
    assert kernel()["out"].ravel().tolist() == [198, 200, 202, 204]


def test_barriers_and_shuffles_inside_called_and_recursive_functions(run):
    source = """
        __device__ __noinline__ int fold(int* s, int n) {
            __syncthreads();
            if (n == 1) return s[0];
            if (threadIdx.x < n / 2) s[threadIdx.x] += s[threadIdx.x + n / 2];
            return fold(s, n / 2) * 2 + n;
        }
        __device__ __noinline__ int next_lane(int v) { return __shfl_xor_sync(~0u, v, 1); }
        __device__ int (*volatile chosen)(int) = next_lane;
        __global__ void k(int* out) {
            __shared__ int s[64];
            s[threadIdx.x] = threadIdx.x;
            out[threadIdx.x] = fold(s, 64) + chosen(threadIdx.x);
        }"""
    assert run(source, 1, 64)[0].tolist() == [2016 * 64 + 6 * 64 + (t ^ 1) for t in range(64)]


def test_structs_virtual_functions_and_the_device_heap(run):
    source = """
        struct Big { double a[5]; char tag; };
        __device__ __noinline__ Big twice(Big b, int i) { b.a[i] *= 2; b.tag += 1; return b; }
        struct Shape { __device__ virtual int area() const = 0; };
        struct Square : Shape { int s; __device__ Square(int s) : s(s) {} __device__ int area() const { return s * s; } };
        struct Line : Shape { __device__ int area() const { return 0; } };
        __global__ void k(int* out) {
            const int t = threadIdx.x;
            Shape* shape = t % 2 ? (Shape*)new Square(t) : new Line;
            const Big big = twice({{1, 2, 3, 4, 5}, 7}, t);
            out[t] = shape->area() + 100 * big.a[t] + 10000 * big.tag;
            free(shape);
        }"""
    assert run(source, 1, 4)[0].tolist() == [80200, 80401, 80600, 80809]


def test_a_grid_wide_barrier(run):
    source = """#include <cooperative_groups.h>
        __global__ void k(int* x) {
            const auto grid = cooperative_groups::this_grid();
            const int i = grid.thread_rank(), n = grid.size();
            x[i] = i;
            for (int step = 0; step < 3; ++step) {
                grid.sync();
                const int far = x[(i + 100) % n];
                grid.sync();
                x[i] = far;
            }
        }"""
    assert run(source, 9, 48)[1].tolist() == np.roll(np.arange(432), -300).tolist()


def test_blocks_and_lanes_that_wait_for_each_other_make_progress(run):
    source = """#include <cuda/atomic>
        __device__ int turn, lock, count;
        __global__ void k(int* out) {
            cuda::atomic_ref<int, cuda::thread_scope_device> next(turn);
            if (threadIdx.x == 0) while (next.load(cuda::memory_order_acquire) != gridDim.x - 1 - blockIdx.x) {}
            __syncthreads();
            while (atomicCAS(&lock, 0, 1)) {}
            __threadfence();
            ++*(volatile int*)&count;
            __threadfence();
            atomicExch(&lock, 0);
            __syncthreads();
            if (threadIdx.x == 0) { out[blockIdx.x] = *(volatile int*)&count; next.fetch_add(1, cuda::memory_order_release); }
        }"""
    assert run(source, 8, 40)[0, :8].tolist() == list(range(320, 0, -40))


def test_named_barriers_between_a_producer_and_a_consumer(run):
    source = """__global__ void k(int* out) {
        __shared__ int box[32];
        int sum = 0;
        for (int i = 1; i <= 4; ++i) {
            if (threadIdx.x < 32) {
                box[threadIdx.x] = i * threadIdx.x;
                asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
            } else {
                asm volatile("bar.sync 1, 64;" ::: "memory");
                sum += box[63 - threadIdx.x];
                asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }
        out[threadIdx.x] = sum;
    }"""
    assert run(source, 1, 64)[0, 32:].tolist() == list(range(310, -1, -10))


def test_coalesced_groups_and_partial_warps(run):
    source = """#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(int* out) {
            if (threadIdx.x % 3) return;
            const auto active = cg::coalesced_threads();
            out[threadIdx.x] = 1000 * active.size() + cg::reduce(active, (int)threadIdx.x, cg::plus<int>());
        }"""
    assert run(source, 1, 40)[0, ::3].tolist() == [11165] * 11 + [3108] * 3


def test_tiles_of_several_warps(run):
    source = """#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(int* out) {
            const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
            out[threadIdx.x] = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());
        }"""
    assert run(source, 1, 128)[0].tolist() == [2016] * 64 + [6112] * 64


def test_cub_sorts(run):
    source = """#include <cub/block/block_load.cuh>
        #include <cub/block/block_radix_sort.cuh>
        #include <cub/warp/warp_scan.cuh>
        __global__ void k(float* x) {
            using Sort = cub::BlockRadixSort<float, 64, 4>;
            __shared__ Sort::TempStorage temp;
            float keys[4];
            cub::LoadDirectBlocked(threadIdx.x, x, keys);
            Sort(temp).Sort(keys);
            for (int i = 0; i < 4; ++i) x[4 * threadIdx.x + i] = keys[i];
        }"""
    data = np.random.default_rng(1).normal(size=256).astype(np.float32)
    np.testing.assert_array_equal(run(source, 1, 64, data)[0], np.sort(data))


def test_asynchronous_copies_to_shared_memory(run):
    source = """#include <cooperative_groups.h>
        #include <cooperative_groups/memcpy_async.h>
        __global__ void k(int* x) {
            __shared__ alignas(16) int s[64];
            const auto block = cooperative_groups::this_thread_block();
            cooperative_groups::memcpy_async(block, s, x, sizeof(s));
            cooperative_groups::wait(block);
            x[threadIdx.x] = s[63 - threadIdx.x];
        }"""
    assert run(source, 1, 64, list(range(64)))[0].tolist() == list(range(63, -1, -1))


def test_curand(run):
    if not any(
        (folder / "curand_kernel.h").exists() for folder in installation.cuda_include_dirs()
    ):
        pytest.skip("cuRAND's headers are not installed")
    source = """#include <curand_kernel.h>
        __global__ void k(double* out) {
            curandStatePhilox4_32_10_t philox;
            curandState xorwow;
            curand_init(0, threadIdx.x, 0, &philox);
            curand_init(7, threadIdx.x, 0, &xorwow);
            out[threadIdx.x] = threadIdx.x ? curand_normal(&xorwow) : (double)curand(&philox);
        }"""
    out = run(source, 1, 256)[0]
    assert out[0] == 0x6627E8D5  # Philox's published answer for a zero key and counter
    assert (out[1:].mean(), out[1:].std()) == pytest.approx((0, 1), abs=0.2)


def test_clocks_advance_over_a_sleep(run):
    source = """__global__ void k(long long* out) {
        const long long before = clock64();
        __nanosleep(200000);
        *out = clock64() - before;
    }"""
    assert (run(source) > 0).all()


def test_printf_formats(pool):
    source = r"""__global__ void k(int n) {
        printf("%5d|%-4u|%#x|%lld|%c|%8.3f|%e|%g|%.2s|%%|%hd|%lu\n", -n, 3u, 255, -(1ll << 40), 'z', 2.5f, 1e10, 0.1, "abc", (short)-2, 7ul);
    }"""
    printed = pool.compile(source)["k"][1, 1](4).stdout[0]
    assert printed == "   -4|3   |0xff|-1099511627776|z|   2.500|1.000000e+10|0.1|ab|%|-2|7\n"


def test_wide_integers_and_a_jump_table(run):
    source = """__global__ void k(unsigned long long* out) {
        const unsigned t = threadIdx.x;
        unsigned __int128 wide = ((unsigned __int128)(t + 3) << 90) + 12345;
        switch (t) {
            case 0: wide /= t + 1000003; break;
            case 1: wide %= ((unsigned __int128)t << 70) + 9; break;
            case 2: wide *= wide; break;
            case 3: wide >>= 60 + t; break;
            case 4: wide = ~wide; break;
            case 5: wide -= 99999; break;
        }
        out[t] = wide ^ wide >> 64;
    }"""
    w = [((t + 3) << 90) + 12345 for t in range(6)]
    wide = [
        w[0] // 1000003,
        w[1] % (2**70 + 9),
        w[2] ** 2 % 2**128,
        w[3] >> 63,
        ~w[4] % 2**128,
        w[5] - 99999,
    ]
    assert run(source, 1, 6)[0].tolist() == [(v ^ v >> 64) % 2**64 for v in wide]
