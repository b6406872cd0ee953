#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__global__ void k(int *inbox, int *chunks, uint64_t *count, int *out) {
    for (int c = 0; c < 4; c++) {
        chunks[c * 32 + threadIdx.x] = c + 1;
        __syncthreads();
        if (threadIdx.x == 0) {
            nvshmem_int_put_signal_nbi(inbox + c * 32, chunks + c * 32, 32, count, 1,
                                       NVSHMEM_SIGNAL_ADD, right());
        }
    }
    for (int c = 0; c < 4; c++) {
        nvshmem_signal_wait_until(count, NVSHMEM_CMP_GT, c);
        out[threadIdx.x] += inbox[c * 32 + threadIdx.x];
    }
}
