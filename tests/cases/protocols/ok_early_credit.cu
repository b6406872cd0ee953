#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ int left() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

__global__ void k(int *slots, uint64_t *filled, uint64_t *credits, int *out) {
    for (int item = 0; item < 6; item++) {
        int *cell = slots + item % 2 * 8 + threadIdx.x;
        if (item >= 2) nvshmem_signal_wait_until(credits, NVSHMEM_CMP_GE, item - 1);
        nvshmem_int_p(cell, item + 1, right());
        __syncthreads();
        if (threadIdx.x == 0) {
            nvshmem_fence();
            nvshmemx_signal_op(filled, 1, NVSHMEM_SIGNAL_ADD, right());
        }
        nvshmem_signal_wait_until(filled, NVSHMEM_CMP_GT, item);
        out[threadIdx.x] += *cell;
        __syncthreads();
        if (threadIdx.x == 0) nvshmemx_signal_op(credits, 1, NVSHMEM_SIGNAL_ADD, left());
    }
}
