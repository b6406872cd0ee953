__device__ int load_acquire_cta(int *address) {
    int value;
    asm volatile("ld.acquire.cta.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release_sys(int *address, int value) {
    asm volatile("st.release.sys.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *data, int *flag, int *out) {
    if (blockIdx.x == 1) {
        *data = 42;
        store_release_sys(flag, 1);
    } else {
        while (load_acquire_cta(flag) == 0) {}
        *out = *data;
    }
}
