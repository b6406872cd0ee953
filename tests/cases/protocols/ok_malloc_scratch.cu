__global__ void k(int *out) {
    __shared__ int *scratch;
    if (threadIdx.x == 0) scratch = (int *)malloc(4 * sizeof(int));
    __syncthreads();
    scratch[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x == 0) {
        *out = scratch[1] + scratch[3];
        free(scratch);
    }
}
