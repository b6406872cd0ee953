#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void k(int *inbox, uint64_t *flag, int *out) {
    if (nvshmem_my_pe() == 0) {
        nvshmem_int_p(inbox, 42, 2);
        nvshmem_fence();
        nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, 1);
        return;
    }
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    if (nvshmem_my_pe() == 1) nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, 2);
    if (nvshmem_my_pe() == 2) *out = *inbox;
}
