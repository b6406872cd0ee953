// Kernels whose `out` is the same under every schedule. asynchronous.py launches them.
#include <cuda.h>

typedef unsigned long long u64;
#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define PTX(text, ...) asm volatile(text::__VA_ARGS__ : "memory")
#define RESULT(name, text, ...) asm volatile(text : name : __VA_ARGS__ : "memory")

__device__ int is_complete(u64 *barrier, int parity) {
    int found;
    RESULT("=r"(found),
           "{.reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; "
           "selp.s32 %0, 1, 0, p;}",
           SHARED(barrier), "r"(parity));
    return found;
}

__device__ void wait(u64 *barrier, int parity = 0) {
    while (!is_complete(barrier, parity)) {}
}

__device__ void start(u64 *barrier, int count) {
    PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;", SHARED(barrier), "r"(count));
}

__device__ void expect(u64 *barrier, int bytes) {
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", SHARED(barrier), "r"(bytes));
}

__device__ void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ unsigned in_block(void *pointer, int rank) {
    unsigned found;
    RESULT("=r"(found), "mapa.shared::cluster.u32 %0, %1, %2;", SHARED(pointer), "r"(rank));
    return found;
}

// After each step, whether each parity's phase is complete.
__global__ void phases(int *out) {
    __shared__ u64 barrier;
    u64 state;
    const auto look = [&] { *out++ = is_complete(&barrier, 0) + 2 * is_complete(&barrier, 1); };
    start(&barrier, 4);
    look();
    RESULT("=l"(state), "mbarrier.arrive.noComplete.shared.b64 %0, [%1], 1;", SHARED(&barrier));
    look();
    RESULT("=r"(*out++), "mbarrier.pending_count.b64 %0, %1;", "l"(state));
    PTX("mbarrier.expect_tx.relaxed.cta.shared.b64 [%0], 48;", SHARED(&barrier));
    look();
    RESULT("=l"(state), "mbarrier.arrive.b64 %0, [%1], 3;", "l"(&barrier));
    look();
    for (int bytes = 32; bytes; bytes -= 16) {
        PTX("mbarrier.complete_tx.relaxed.cta.shared.b64 [%0], %1;", SHARED(&barrier), "r"(bytes));
        look();
        RESULT("=r"(*out++),
               "{.reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.s32 %0, 1, 0, p;}",
               "l"(&barrier), "l"(state));
    }
    PTX("mbarrier.arrive_drop.shared.b64 _, [%0], 2;", SHARED(&barrier));
    look();
    for (int n = 0; n < 6; ++n) {
        PTX("mbarrier.arrive.shared.b64 _, [%0];", SHARED(&barrier));
        look();
    }
    PTX("mbarrier.inval.shared.b64 [%0];", SHARED(&barrier));
    start(&barrier, 1);
    look();
}

// Each row of `out` is reduced with the same row of `in`, by another operation.
__global__ void reductions(int *out, const int *in) {
    __shared__ __align__(16) int staged[32][32];
    for (int i = 0; i < 1024; ++i) staged[i / 32][i % 32] = in[i];
    asm volatile("fence.proxy.async;" ::: "memory");
    int row = 0;
#define REDUCE(how)                                                                                \
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group." how " [%0], [%1], 128;",             \
        "l"(out + 32 * row), SHARED(staged[row]));                                                 \
    ++row;
#define EXTREMES(type) REDUCE("min." type) REDUCE("max." type)
#define BITS(type) REDUCE("and." type) REDUCE("or." type) REDUCE("xor." type)
    REDUCE("add.s32")
    REDUCE("add.u32") REDUCE("add.u64") REDUCE("inc.u32") REDUCE("dec.u32") EXTREMES("s32")
        EXTREMES("u32") EXTREMES("s64") EXTREMES("u64") BITS("b32") BITS("b64") REDUCE("add.f32")
            REDUCE("add.f64") REDUCE("add.noftz.f16") REDUCE("add.noftz.bf16") EXTREMES("f16")
                EXTREMES("bf16") asm volatile(
                    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" :: : "memory");
}

// Shows a box as it lies in shared memory, stores it to one place, and adds it to another.
#define BOX(name, rank, coordinates)                                                               \
    __global__ void name(int *out, const __grid_constant__ CUtensorMap from,                       \
                         const CUtensorMap *to, int bytes, int x, int y) {                         \
        __shared__ __align__(1024) int box[1024];                                                  \
        __shared__ u64 barrier;                                                                    \
        for (int &word : box) word = -1;                                                           \
        start(&barrier, 1);                                                                        \
        expect(&barrier, bytes);                                                                   \
        PTX("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"    \
            " [%0], [%1, " coordinates "], [%4];",                                                 \
            SHARED(box), "l"(&from), "r"(x), "r"(y), SHARED(&barrier));                            \
        wait(&barrier);                                                                            \
        for (int word : box) *out++ = word;                                                        \
        PTX("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%1, " coordinates        \
            "], [%0]; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",                    \
            SHARED(box), "l"(to), "r"(abs(x)), "r"(abs(y)));                                       \
        PTX("cp.reduce.async.bulk.tensor." rank                                                    \
            ".global.shared::cta.add.bulk_group [%1, " coordinates                                 \
            "], [%0]; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",                    \
            SHARED(box), "l"(to), "r"(0), "r"(0));                                                 \
    }
BOX(box1, "1d", "{%2}")
BOX(box2, "2d", "{%2, %3}")
BOX(box3, "3d", "{%2, %3, %3}")
BOX(box5, "5d", "{%2, %3, %3, %3, %3}")

// Each block gets a multicast, a bulk copy, a store and a reduction from others.
__global__ void __cluster_dims__(2, 2, 1) between_blocks(int *out, const int *in) {
    __shared__ __align__(16) int own[4], got[16];
    __shared__ u64 barrier;
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    const int block = blockIdx.y * gridDim.x + blockIdx.x, next = (rank + 1) % 4;
    for (int i = 0; i < 16; ++i) got[i] = own[i % 4] = 100 * block + i;
    start(&barrier, 1);
    expect(&barrier, rank == 1 ? 28 : 44);
    sync_cluster();
    const unsigned theirs = in_block(&barrier, next);
    if (rank == 1)
        PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
            "[%0], [%1], 16, [%2], %3;",
            SHARED(got), "l"(in + 4 * block), SHARED(&barrier), "h"((short)0b1101));
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 16, "
        "[%2];",
        "r"(in_block(got + 4, next)), SHARED(own), "r"(theirs));
    PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];",
        "r"(in_block(got + 8, next)), "r"(block), "r"(-rank), "r"(theirs));
    PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, "
        "[%2];",
        "r"(in_block(got + 10, next)), "r"(7000), "r"(theirs));
    wait(&barrier);
    out += 32 * block;
    for (int word : got) *out++ = word;
    RESULT("=r"(*out++), "getctarank.shared::cluster.u32 %0, %1;", "r"(theirs));
    RESULT("=r"(*out++), "ld.shared::cluster.u32 %0, [%1];", "r"(in_block(own + 3, 3 - rank)));
#define SPECIAL(name) asm("mov.u32 %0, %%" name ";" : "=r"(*out++));
    SPECIAL("clusterid.x")
    SPECIAL("clusterid.y") SPECIAL("nclusterid.x") SPECIAL("cluster_ctaid.x")
        SPECIAL("cluster_ctaid.y") SPECIAL("cluster_nctaid.y") SPECIAL("cluster_nctarank")
            sync_cluster();
}

__global__ void transposed(int *out, const int *in) {
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
        : "=r"(out[threadIdx.x])
        : "r"(in[threadIdx.x]));
}
