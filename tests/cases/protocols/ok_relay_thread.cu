__global__ void k(int *data, volatile int *flags, int *out) {
    if (blockIdx.x == 1 && threadIdx.x == 32) {
        *data = 42;
        __threadfence_block();
        flags[0] = 1;
    } else if (blockIdx.x == 1 && threadIdx.x == 0) {
        while (flags[0] == 0) {}
        __threadfence();
        flags[1] = 1;
    } else if (threadIdx.x == 0) {
        while (flags[1] == 0) {}
        __threadfence();
        *out = *data;
    }
}
