__global__ void k(volatile int *count) { *count = *count + 1; }
