__global__ void k(int *best, int *out) {
    if (threadIdx.x == 0) atomicExch(best, 0);
    __syncthreads();
    atomicMax(best, threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = *best + 1;
}
