__global__ void k(int *out) {
    if (threadIdx.x >= 16) return;
    int sum = threadIdx.x;
    for (int step = 8; step > 0; step /= 2) sum += __shfl_down_sync(0xffff, sum, step, 16);
    out[threadIdx.x] = sum;
}
