__global__ void k(int *source, int *dest, int *out) {
    if (threadIdx.x < 5) source[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (threadIdx.x == 0) memcpy(dest, source, 8 * sizeof(int));
    __syncthreads();
    if (threadIdx.x < 5) out[threadIdx.x] = 3 * dest[threadIdx.x];
}
