__global__ void k(int *out) {
    __shared__ int cells[40];
    if (threadIdx.x >= 40) return;
    cells[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = cells[39 - threadIdx.x];
}
