__global__ void k(volatile int *data, volatile int *flag, int *out) {
    if (blockIdx.x == 1) {
        for (int i = 0; i < 4; i++) data[i] = i + 1;
        __threadfence();
        *flag = 1;
    } else {
        unsigned pause = 8;
        while (*flag == 0) {
            __nanosleep(pause);
            if (pause < 256) pause *= 2;
        }
        *out = data[0] + data[3];
    }
}
