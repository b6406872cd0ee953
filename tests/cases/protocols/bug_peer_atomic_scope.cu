#include <nvshmem.h>

__global__ void k(int *total) { atomicAdd((int *)nvshmem_ptr(total, 0), 1); }
