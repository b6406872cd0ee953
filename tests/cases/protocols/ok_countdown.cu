#include <nvshmem.h>

__global__ void k(int *inbox, int *pending, int *out) {
    int me = nvshmem_my_pe();
    *pending = nvshmem_n_pes();
    nvshmem_barrier_all();
    nvshmem_int_p(inbox + me, me + 1, 0);
    nvshmem_fence();
    nvshmem_int_atomic_add(pending, -1, 0);
    if (me == 0) {
        nvshmem_int_wait_until(pending, NVSHMEM_CMP_LE, 0);
        *out = inbox[0] + inbox[1] + inbox[2];
    }
}
