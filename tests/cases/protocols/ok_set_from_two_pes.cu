#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void k(uint64_t *flag) {
    int me = nvshmem_my_pe();
    if (me > 0) nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_ADD, 0);
    if (me == 0) nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, 2);
}
