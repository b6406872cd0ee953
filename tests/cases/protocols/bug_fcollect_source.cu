#include <nvshmem.h>

__global__ void k(int *dest, int *source) {
    source[threadIdx.x] = threadIdx.x + 1;
    if (threadIdx.x == 0) {
        nvshmem_int_fcollect(NVSHMEM_TEAM_WORLD, dest, source, 8);
        source[0] = 0;
    }
}
