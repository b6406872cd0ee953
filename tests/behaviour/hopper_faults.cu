// Each kernel has the fault that its comment names, unless it is `fixed`.
#include <cooperative_groups.h>
#include <nvshmem.h>

#include <cuda/barrier>

#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define STORE(to, from) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128; cp.async.bulk.commit_group;", "l"(to), SHARED(from))
#define LOAD(to, from, barrier) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 128; cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];", SHARED(to), "l"(from), SHARED(barrier))
#define WAIT(barrier, parity) PTX("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}", SHARED(barrier), "r"(parity))
#define PROXY_FENCE() asm volatile("fence.proxy.async;" ::: "memory")

using Barrier = cuda::barrier<cuda::thread_scope_block>;
namespace cg = cooperative_groups;

__shared__ __align__(1024) int tile[1024];
__shared__ unsigned long long full;

__device__ void start_barrier() {
    if (!threadIdx.x) PTX("mbarrier.init.shared.b64 [%0], 1;", SHARED(&full));
    __syncthreads();
}

__global__ void unawaited_load(int *x, bool fixed) {
    start_barrier();
    if (!threadIdx.x) LOAD(tile, x, &full);  // unawaited_load
    if (fixed) WAIT(&full, 0);
    __syncthreads();
    x[128 + threadIdx.x] = tile[threadIdx.x % 32];  // unawaited_load
}

__global__ void refilled_early(int *x, bool fixed) {
    start_barrier();
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < 2; ++round) {
        if (!threadIdx.x) LOAD(tile, x + 32 * round, &full);  // refilled_early
        WAIT(&full, round);
        sum += tile[threadIdx.x % 32];  // refilled_early
        if (fixed) __syncthreads();
    }
    x[128 + threadIdx.x] = sum;
}

__global__ void no_proxy_fence(int *x, bool fixed) {
    tile[threadIdx.x] = 1;  // no_proxy_fence
    if (fixed) PROXY_FENCE();
    __syncthreads();
    if (!threadIdx.x) STORE(x, tile);  // no_proxy_fence
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

__global__ void source_reused(int *x, bool fixed) {
    tile[threadIdx.x] = 1;
    PROXY_FENCE();
    __syncthreads();
    if (!threadIdx.x) STORE(x, tile);  // source_reused
    if (fixed) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncthreads();
    *(volatile int *)&tile[threadIdx.x] = 2;  // source_reused
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

__global__ void store_outlives_block(int *x, bool fixed) {
    tile[threadIdx.x] = 1;
    PROXY_FENCE();
    __syncthreads();
    if (!threadIdx.x) STORE(x, tile);  // store_outlives_block
    if (fixed) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

__global__ void product_under_way(int *x, bool fixed) {
    for (int i = threadIdx.x; i < 1024; i += 128) tile[i] = 0;
    PROXY_FENCE();
    __syncthreads();
    const unsigned long long described = 16ull << 32 | 8 << 16 | (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4;
    float d[4] = {};
    asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(described) : "memory");  // product_under_way
    if (fixed) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    *(volatile int *)&tile[threadIdx.x] = 1;  // product_under_way
    asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0])::"memory");
    x[threadIdx.x] = d[0];
}

__global__ void count_too_high(int *x, bool fixed) {
    Barrier &barrier = *(Barrier *)&full;
    if (!threadIdx.x) init(&barrier, blockDim.x + !fixed);
    __syncthreads();
    barrier.arrive_and_wait();  // count_too_high
}

__global__ void never_initialised(int *x, bool fixed) {
    if (fixed) start_barrier();
    if (!threadIdx.x) LOAD(tile, x, &full);  // never_initialised
    WAIT(&full, 0);
}

__global__ void __cluster_dims__(2, 1, 1) unsynchronised_cluster(int *x, bool fixed) {
    const auto cluster = cg::this_cluster();
    tile[threadIdx.x] = blockIdx.x;  // unsynchronised_cluster
    if (fixed) cluster.sync();
    x[128 * blockIdx.x + threadIdx.x] = cluster.map_shared_rank(tile, 1 - blockIdx.x)[threadIdx.x];  // unsynchronised_cluster
    cluster.sync();
}

__global__ void __cluster_dims__(2, 1, 1) owner_may_have_ended(int *x, bool fixed) {
    const auto cluster = cg::this_cluster();
    tile[threadIdx.x] = 1;
    cluster.sync();
    if (!blockIdx.x) x[threadIdx.x] = cluster.map_shared_rank(tile, 1)[threadIdx.x];  // owner_may_have_ended
    if (fixed) cluster.sync();
}
