#include <nvshmem.h>

__global__ void k(int *inbox, int *flags, int *taken, int *out) {
    int me = nvshmem_my_pe();
    for (int pe = 0; pe < 3; pe++) nvshmem_int_p(inbox + me, me + 1, pe);
    nvshmem_fence();
    for (int pe = 0; pe < 3; pe++) nvshmem_int_atomic_set(flags + me, 1, pe);
    for (int i = 0; i < 3; i++) {
        size_t sender = nvshmem_int_wait_until_any(flags, 3, taken, NVSHMEM_CMP_EQ, 1);
        taken[sender] = 1;
        *out += inbox[2 - i];
    }
}
