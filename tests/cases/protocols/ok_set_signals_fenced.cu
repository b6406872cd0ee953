#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(uint64_t *flag) {
    nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, right());
    nvshmem_fence();
    nvshmemx_signal_op(flag, 2, NVSHMEM_SIGNAL_SET, right());
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, 2);
}
