#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void k(int *dest, int *source, int *out) {
    for (int step = 1; step <= 3; step++) {
        *source = step;
        nvshmem_int_sum_reduce(NVSHMEMX_TEAM_NODE, dest, source, 1);
        *out += *dest;
        nvshmem_team_sync(NVSHMEMX_TEAM_NODE);
    }
}
