__device__ int load_acquire_gpu(int *address) {
    int value;
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release_gpu(int *address, int value) {
    asm volatile("st.release.gpu.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *data, int *flag, int *out) {
    if (blockIdx.x == 1) {
        data[threadIdx.x] = threadIdx.x + 1;
        __threadfence();
        if (threadIdx.x == 0) store_release_gpu(flag, 1);
    } else {
        if (threadIdx.x == 0)
            while (load_acquire_gpu(flag) == 0) {}
        __syncthreads();
        out[threadIdx.x] = data[threadIdx.x];
    }
}
