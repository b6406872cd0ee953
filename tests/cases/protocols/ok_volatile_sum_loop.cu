__global__ void k(volatile int *data, volatile int *flag, int *out) {
    if (blockIdx.x == 0) {
        for (int i = 0; i < 16; i++) data[i] = i + 1;
        __threadfence();
        *flag = 1;
    } else {
        while (*flag == 0) {}
#pragma unroll 1
        for (int i = 0; i < 16; i++) *out += data[i];
    }
}
