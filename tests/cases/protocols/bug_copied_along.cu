#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *mine, int *staged, int *inbox, int *out) {
    int t = threadIdx.x;
    if (t < 5) mine[t] = t + 1;
    __syncthreads();
    staged[7 - t] = mine[7 - t];
    __syncthreads();
    nvshmemx_int_put_block(inbox, staged, 8, right());
    nvshmemx_barrier_all_block();
    if (t < 6) out[t] = 3 * inbox[t];
}
