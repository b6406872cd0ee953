#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, unsigned *count, uint64_t *flag, int *out) {
    nvshmem_int_p(inbox + blockIdx.x, blockIdx.x + 1, right());
    nvshmem_quiet();
    __threadfence();
    bool is_last = atomicAdd(count, 1) == gridDim.x - 1;
    __threadfence();
    if (is_last) nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, right());
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    out[blockIdx.x] = inbox[3 - blockIdx.x];
}
