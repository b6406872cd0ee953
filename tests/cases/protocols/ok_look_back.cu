__global__ void k(volatile int *status, volatile int *sums, volatile int *prefixes) {
    int tile = blockIdx.x;
    int total = tile + 1;
    sums[tile] = total;
    __threadfence();
    status[tile] = 1;
    for (int before = tile - 1; before >= 0; before--) {
        int state;
        do state = status[before];
        while (state == 0);
        __threadfence();
        total += state == 2 ? prefixes[before] : sums[before];
        if (state == 2) break;
    }
    prefixes[tile] = total;
    __threadfence();
    status[tile] = 2;
}
