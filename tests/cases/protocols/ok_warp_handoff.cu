__global__ void k(int *data, int *out) {
    __shared__ int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 32) {
        for (int i = 0; i < 4; i++) data[i] = i + 1;
        __threadfence_block();
        atomicExch_block(&ready, 1);
    } else if (threadIdx.x == 0) {
        while (atomicAdd_block(&ready, 0) == 0) {}
        __threadfence_block();
        *out = data[3];
    }
}
