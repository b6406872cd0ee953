__global__ void k(int *data, int *flag, int *out) {
    if (blockIdx.x == 1) {
        *data = 42;
        __threadfence();
        atomicExch(flag, 1);
    } else {
        while (atomicAdd(flag, 0) == 0) {}
        __threadfence_block();
        *out = *data;
    }
}
