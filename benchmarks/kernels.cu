__global__ void saxpy(float* y, const float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void jacobi(float* next, const float* now, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= side - 1 || y >= side - 1) return;
    int i = y * side + x;
    next[i] = 0.25f * (now[i - 1] + now[i + 1] + now[i - side] + now[i + side]);
}

__global__ void reduce(float* sums, const float* x) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    partial[t] = x[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

__global__ void tally(int* counts) {
    __shared__ int ids[256];
    ids[threadIdx.x] = blockIdx.x;
    __syncthreads();
    if (blockIdx.x == gridDim.x - 1) counts[threadIdx.x] = ids[255 - threadIdx.x];
}
