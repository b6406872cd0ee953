#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__device__ int load_acquire_gpu(int *address) {
    int value;
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ int load_acquire_sys(int *address) {
    int value;
    asm volatile("ld.acquire.sys.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_relaxed_sys(int *address, int value) {
    asm volatile("st.relaxed.sys.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__device__ void store_release_gpu(int *address, int value) {
    asm volatile("st.release.gpu.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *inbox, int *flags, int *out) {
    if (blockIdx.x == 1) {
        *(int *)nvshmem_ptr(inbox, right()) = 42;
        store_release_gpu(flags, 1);
        return;
    }
    while (load_acquire_gpu(flags) == 0) {}
    __threadfence_system();
    store_relaxed_sys((int *)nvshmem_ptr(flags + 1, right()), 1);
    while (load_acquire_sys(flags + 1) == 0) {}
    *out = *inbox;
}
