__global__ void k(int *out) {
    extern __shared__ int tile[];
    if (threadIdx.x < 30) tile[threadIdx.x] = 1;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int i = 0; i < blockDim.x; i++) *out += tile[i];
}
