#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ int left() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, int *flag, uint64_t *ack, int *out) {
    for (int round = 1; round <= 3; round++) {
        nvshmem_int_p(inbox, round, right());
        nvshmem_fence();
        nvshmem_int_atomic_set(flag, 1, right());
        nvshmem_int_wait_until(flag, NVSHMEM_CMP_EQ, 1);
        *out += *inbox;
        nvshmemx_signal_op(ack, 1, NVSHMEM_SIGNAL_ADD, left());
        *(volatile int *)flag = 0;
        nvshmem_signal_wait_until(ack, NVSHMEM_CMP_GE, round);
    }
}
