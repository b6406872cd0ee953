__global__ void k(int *out) {
    __shared__ volatile int partial[32];
    int t = threadIdx.x;
    partial[t] = t;
    __syncwarp();
    for (int stride = 16; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
    }
    if (t == 0) *out = partial[0];
}
