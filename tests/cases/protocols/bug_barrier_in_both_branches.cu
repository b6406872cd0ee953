__global__ void k(int *out) {
    __shared__ int cells[32];
    int t = threadIdx.x;
    if (t < 16) {
        cells[t] = t;
        __syncthreads();
        out[t] = cells[t + 16];
    } else {
        atomicExch(cells + t, 2 * t);
        __syncthreads();
        atomicAdd(out + t, cells[t - 16]);
    }
}
