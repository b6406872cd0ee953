#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *dest, int *source) {
    nvshmem_int_p(source, nvshmem_my_pe() + 1, right());
    nvshmem_sync_all();
    nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, dest, source, 1);
}
