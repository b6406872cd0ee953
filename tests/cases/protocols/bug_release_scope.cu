__device__ int load_acquire_gpu(int *address) {
    int value;
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release_cta(int *address, int value) {
    asm volatile("st.release.cta.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *data, int *flag, int *out) {
    if (blockIdx.x == 1) {
        *data = 42;
        store_release_cta(flag, 1);
    } else {
        while (load_acquire_gpu(flag) == 0) {}
        *out = *data;
    }
}
