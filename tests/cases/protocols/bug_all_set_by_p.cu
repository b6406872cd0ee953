#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, int *flag, int *out) {
    nvshmem_int_p(inbox + threadIdx.x, threadIdx.x + 1, right());
    nvshmem_fence();
    nvshmem_int_p(flag, 1, right());
    nvshmem_int_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    out[threadIdx.x] = inbox[7 - threadIdx.x];
}
