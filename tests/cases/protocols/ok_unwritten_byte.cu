__global__ void k(unsigned char *bytes, unsigned *out) {
    if (threadIdx.x < 4) bytes[threadIdx.x] = 1;
    __syncthreads();
    if (threadIdx.x == 0) *out = *(unsigned *)bytes * 3 + 1;
}
