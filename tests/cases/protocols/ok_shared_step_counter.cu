#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void k(int *inbox, uint64_t *counts, int *out) {
    int me = nvshmem_my_pe();
    for (int step = 0; step < 4; step++) {
        if (me > 0) {
            nvshmem_int_p(inbox + 2 * step + me - 1, step + me, 0);
            nvshmem_fence();
            nvshmemx_signal_op(counts + me - 1, 1, NVSHMEM_SIGNAL_ADD, 0);
        } else {
            nvshmem_signal_wait_until(counts, NVSHMEM_CMP_GE, step + 1);
            nvshmem_signal_wait_until(counts + 1, NVSHMEM_CMP_GE, step + 1);
            *out += inbox[2 * step] + inbox[2 * step + 1];
        }
    }
}
