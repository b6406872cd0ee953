__global__ void k(int *out) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = threadIdx.x < 30 ? 1 : 0;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int i = 0; i < blockDim.x; i++) *out += tile[i];
}
