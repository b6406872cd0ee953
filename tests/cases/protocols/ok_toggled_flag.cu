#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ int left() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, uint64_t *flag, uint64_t *ack, int *out) {
    for (int round = 1; round <= 6; round++) {
        nvshmem_int_p(inbox, round, right());
        nvshmem_fence();
        nvshmemx_signal_op(flag, round % 2, NVSHMEM_SIGNAL_SET, right());
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, round % 2);
        *out += *inbox;
        nvshmemx_signal_op(ack, round % 2, NVSHMEM_SIGNAL_SET, left());
        nvshmem_signal_wait_until(ack, NVSHMEM_CMP_EQ, round % 2);
    }
}
