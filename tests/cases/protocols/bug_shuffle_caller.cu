__global__ void k(int *out) { out[threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, 0); }
