#include <cooperative_groups.h>

__global__ void k(int *out) {
    __shared__ int cells[32];
    auto block = cooperative_groups::this_thread_block();
    int t = threadIdx.x;
    if (t < 16) {
        cells[t] = t;
        block.sync();
        out[t] = cells[t + 16];
    } else {
        atomicExch(cells + t, 2 * t);
        block.sync();
        atomicAdd(out + t, cells[t - 16]);
    }
}
