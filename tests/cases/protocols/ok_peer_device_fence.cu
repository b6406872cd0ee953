#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, int *flag, int *out) {
    *(int *)nvshmem_ptr(inbox, right()) = 42;
    __threadfence_system();
    *(volatile int *)nvshmem_ptr(flag, right()) = 1;
    while (*(volatile int *)flag == 0) {}
    __threadfence_system();
    *out = *inbox;
}
