__device__ void copy_async(int *shared, int *global) {
    unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(global) : "memory");
}

__global__ void k(int *x, int *out) {
    __shared__ int tile[32];
    x[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    copy_async(tile + threadIdx.x, x + threadIdx.x);
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    out[threadIdx.x] = tile[31 - threadIdx.x];
}
