__device__ int load_relaxed_gpu(int *address) {
    int value;
    asm volatile("ld.relaxed.gpu.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release_gpu(int *address, int value) {
    asm volatile("st.release.gpu.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *data, int *stage, int *out) {
    if (blockIdx.x == 2) {
        *data = 42;
        store_release_gpu(stage, 1);
    } else if (blockIdx.x == 1) {
        while (load_relaxed_gpu(stage) != 1) {}
        atomicAdd(stage, 1);
    } else {
        while (load_relaxed_gpu(stage) != 2) {}
        __threadfence();
        *out = *data;
    }
}
