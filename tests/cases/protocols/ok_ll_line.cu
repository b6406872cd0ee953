#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(unsigned *lines, int *out) {
    volatile unsigned *there = (unsigned *)nvshmem_ptr(lines, right()) + 2 * threadIdx.x;
    volatile unsigned *here = lines + 2 * threadIdx.x;
    *(volatile uint64_t *)there = 1ull << 32 | (threadIdx.x + 5);
    uint64_t line;
    do line = *(volatile uint64_t *)here;
    while (line >> 32 != 1);
    out[threadIdx.x] = (unsigned)line;
}
