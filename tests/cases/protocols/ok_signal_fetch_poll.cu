#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, int *mine, uint64_t *flag, int *out) {
    mine[0] = 3;
    mine[1] = 4;
    nvshmem_int_put(inbox, mine, 1, right());
    nvshmem_fence();
    nvshmem_int_put_signal(inbox + 1, mine + 1, 1, flag, 1, NVSHMEM_SIGNAL_SET, right());
    while (nvshmem_signal_fetch(flag) == 0) {}
    __threadfence_system();
    *out = inbox[0] + inbox[1];
}
