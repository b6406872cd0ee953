#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, uint64_t *flag, int *out) {
    nvshmem_int_p(inbox + threadIdx.x, threadIdx.x + 1, right());
    nvshmem_fence();
    __syncthreads();
    nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, right());
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    out[threadIdx.x] = inbox[95 - threadIdx.x];
}
