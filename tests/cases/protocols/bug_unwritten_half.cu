__global__ void k(short *halves, int *out) {
    if (threadIdx.x % 2 == 0) halves[threadIdx.x] = 5;
    __syncthreads();
    if (threadIdx.x < 4) out[threadIdx.x] = 3 * halves[2 * threadIdx.x + 1];
}
