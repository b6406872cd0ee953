#include <nvshmem.h>

__global__ void k(int *lock, int *total) {
    for (int round = 0; round < 3; round++) {
        while (nvshmem_int_atomic_compare_swap(lock, 0, 1, 0) != 0) {}
        nvshmem_int_p(total, nvshmem_int_g(total, 1) + 1, 1);
        nvshmem_quiet();
        nvshmem_int_atomic_set(lock, 0, 0);
    }
}
