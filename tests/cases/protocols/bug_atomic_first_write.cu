__global__ void k(int *best, int *out) {
    __syncthreads();
    atomicMax(best, threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = *best + 1;
}
