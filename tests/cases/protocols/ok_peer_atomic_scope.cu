#include <nvshmem.h>

__global__ void k(int *total) { atomicAdd_system((int *)nvshmem_ptr(total, 0), 1); }
