__global__ void k(float *points, float *out) {
    if (threadIdx.x < 3) points[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (threadIdx.x == 0) {
        float4 point = *(float4 *)points;
        *out = point.x + point.y + point.z + point.w;
    }
}
