#include <nvshmem.h>

__device__ int right() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

__device__ int load_acquire_sys(int *address) {
    int value;
    asm volatile("ld.acquire.sys.s32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void store_release_sys(int *address, int value) {
    asm volatile("st.release.sys.s32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__global__ void k(int *inbox, int *flag, int *out) {
    nvshmem_int_p(inbox, 42, right());
    nvshmem_fence();
    store_release_sys((int *)nvshmem_ptr(flag, right()), 1);
    while (load_acquire_sys(flag) == 0) {}
    *out = *inbox;
}
