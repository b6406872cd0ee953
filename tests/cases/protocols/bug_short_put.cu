#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(float *inbox, float *mine, float *out) {
    mine[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    nvshmemx_float_put_block(inbox, mine, 7, right());
    nvshmemx_barrier_all_block();
    out[threadIdx.x] = 2 * inbox[threadIdx.x];
}
