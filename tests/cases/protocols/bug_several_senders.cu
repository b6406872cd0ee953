#include <nvshmem.h>

__global__ void k(int *inbox, int *mine, uint64_t *count, int *out) {
    int me = nvshmem_my_pe();
    *mine = me;
    if (me > 0) {
        nvshmem_int_put_signal(inbox + me, mine, 1, count, 1, NVSHMEM_SIGNAL_ADD, 0);
    } else {
        nvshmem_signal_wait_until(count, NVSHMEM_CMP_GE, 1);
        *out = inbox[1] + inbox[2];
    }
}
