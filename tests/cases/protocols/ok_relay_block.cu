__global__ void k(int *data, int *flags, int *out) {
    if (blockIdx.x == 2) {
        *data = 42;
        __threadfence();
        atomicExch(flags, 1);
    } else if (blockIdx.x == 1) {
        while (atomicAdd(flags, 0) == 0) {}
        __threadfence();
        atomicExch(flags + 1, 1);
    } else {
        while (atomicAdd(flags + 1, 0) == 0) {}
        __threadfence();
        *out = *data;
    }
}
