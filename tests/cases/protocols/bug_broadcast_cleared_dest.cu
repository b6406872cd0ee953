#include <nvshmem.h>

__global__ void k(int *dest, int *source, int *out) {
    *source = 42;
    *dest = -1;
    nvshmem_int_broadcast(NVSHMEM_TEAM_WORLD, dest, source, 1, 0);
    *out = *dest;
}
