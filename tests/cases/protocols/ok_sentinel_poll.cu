#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(float *inbox, float *out) {
    nvshmem_float_p(inbox + threadIdx.x, threadIdx.x + 0.5f, right());
    float value;
    do value = ((volatile float *)inbox)[threadIdx.x];
    while (value == 0);
    out[threadIdx.x] = value;
}
