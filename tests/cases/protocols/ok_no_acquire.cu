__global__ void k(int *data, volatile int *flag, int *out) {
    if (blockIdx.x == 1) {
        *data = 42;
        __threadfence();
        *flag = 1;
    } else {
        while (*flag == 0) {}
        *out = __ldcg(data);
    }
}
