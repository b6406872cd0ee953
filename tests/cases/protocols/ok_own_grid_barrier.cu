__global__ void k(int *data, int *arrived, int *out) {
    int i = blockIdx.x * 32 + threadIdx.x;
    for (int step = 0; step < 3; step++) {
        data[step * 96 + i] = i + 1;
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(arrived, 1);
            while (*(volatile int *)arrived < (step + 1) * gridDim.x) {}
            __threadfence();
        }
        __syncthreads();
        out[i] += data[step * 96 + (i + 32) % 96];
    }
}
