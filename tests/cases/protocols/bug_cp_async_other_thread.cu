__device__ void copy_async(int *shared, int *global) {
    unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(global) : "memory");
}

__global__ void k(int *x, int *out) {
    __shared__ int tile[64];
    copy_async(tile + threadIdx.x, x + threadIdx.x);
    __syncthreads();
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[threadIdx.x] = tile[63 - threadIdx.x];
}
