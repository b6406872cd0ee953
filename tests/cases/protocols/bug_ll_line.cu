#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(unsigned *lines, int *out) {
    volatile unsigned *there = (unsigned *)nvshmem_ptr(lines, right()) + 2 * threadIdx.x;
    volatile unsigned *here = lines + 2 * threadIdx.x;
    there[0] = threadIdx.x + 5;
    there[1] = 1;
    while (here[1] != 1) {}
    out[threadIdx.x] = here[0];
}
