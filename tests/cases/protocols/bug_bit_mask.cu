#include <nvshmem.h>

__global__ void k(int *inbox, unsigned *mask, int *out) {
    int me = nvshmem_my_pe();
    if (me > 0) {
        nvshmem_int_p(inbox + me, me, 0);
        nvshmem_fence();
        nvshmem_uint_atomic_or(mask, 1u << me, 0);
    } else {
        nvshmem_uint_wait_until(mask, NVSHMEM_CMP_NE, 0);
        *out = inbox[1];
        nvshmem_uint_wait_until(mask, NVSHMEM_CMP_EQ, 6);
        *out += inbox[2];
    }
}
