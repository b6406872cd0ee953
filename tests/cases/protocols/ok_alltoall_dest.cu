#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void k(int *dest, int *source, int *out) {
    for (int step = 0; step < 4; step++) {
        int *received = dest + step % 2 * 3;
        if (threadIdx.x < 3) source[threadIdx.x] = step + nvshmem_my_pe();
        __syncthreads();
        nvshmemx_int_alltoall_block(NVSHMEM_TEAM_WORLD, received, source, 1);
        if (threadIdx.x < 3) out[threadIdx.x] += received[threadIdx.x];
    }
}
