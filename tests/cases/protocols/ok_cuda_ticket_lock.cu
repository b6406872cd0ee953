__global__ void k(int *next, int *serving, volatile int *total) {
    for (int round = 0; round < 3; round++) {
        int ticket = atomicAdd(next, 1);
        while (*(volatile int *)serving != ticket) {}
        *total = *total + 1;
        __threadfence();
        atomicAdd(serving, 1);
    }
}
