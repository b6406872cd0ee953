__global__ void k(int *data, volatile int *flag, int *out) {
    if (blockIdx.x == 1) {
        *data = 42;
        asm volatile("fence.release.gpu;" ::: "memory");
        *flag = 1;
    } else {
        while (*flag == 0) {}
        asm volatile("fence.acquire.gpu;" ::: "memory");
        *out = *data;
    }
}
