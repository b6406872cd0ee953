__global__ void k(int *counts) {
    atomicAdd_block(counts + blockIdx.x, 1);
    if (threadIdx.x == 0) atomicAdd(counts + blockIdx.x, 100);
}
