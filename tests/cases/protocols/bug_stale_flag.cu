#include <nvshmem.h>
#include <nvshmemx.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, uint64_t *flag, int *out) {
    for (int round = 1; round <= 3; round++) {
        uint64_t mark = 1;
        nvshmem_int_p(inbox, round, right());
        nvshmem_fence();
        nvshmemx_signal_op(flag, mark, NVSHMEM_SIGNAL_SET, right());
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, mark);
        out[round - 1] = *inbox;
        nvshmem_barrier_all();
    }
}
