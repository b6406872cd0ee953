#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox) {
    __shared__ int staged[8];
    staged[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (threadIdx.x == 0) {
        nvshmem_int_put_nbi(inbox, staged, 8, right());
    }
}
