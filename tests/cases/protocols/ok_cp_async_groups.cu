__device__ void copy_async(int *shared, int *global) {
    unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(global) : "memory");
}

__global__ void k(int *x, int *out) {
    __shared__ int tiles[2][32];
    int t = threadIdx.x;
    x[t] = x[32 + t] = t + 1;
    __syncthreads();
    for (int stage = 0; stage < 2; stage++) {
        copy_async(&tiles[stage][t], x + stage * 32 + t);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    out[t] = tiles[0][t];
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    out[t] += tiles[1][t];
}
