__global__ void k(volatile int *partial, unsigned *count, int *out) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = blockIdx.x + 1;
        is_last = atomicInc(count, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(out, partial[threadIdx.x]);
    if (is_last && threadIdx.x == 0) *count = 0;
}
