#include <nvshmem.h>

__global__ void k(int *inbox, int *flags, int *out) {
    int me = nvshmem_my_pe();
    for (int pe = 0; pe < 3; pe++) nvshmem_int_p(inbox + me, me + 1, pe);
    nvshmem_fence();
    for (int pe = 0; pe < 3; pe++) nvshmem_int_p(flags + me, 1, pe);
    nvshmem_int_wait_until_all(flags, 3, nullptr, NVSHMEM_CMP_EQ, 1);
    *out = inbox[0] + inbox[1] + inbox[2];
}
