__global__ void k(int *locks, int *totals) {
    int which = 0;
    while (atomicCAS_block(locks + which, 0, 1) != 0) {}
    __threadfence_block();
    totals[which] += 1;
    __threadfence_block();
    atomicExch_block(locks + which, 0);
}
