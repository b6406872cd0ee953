__global__ void k(int *table, int *data, int *out) {
    data[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    out[threadIdx.x] = __ldg(table + 31 - threadIdx.x) + data[0];
}
