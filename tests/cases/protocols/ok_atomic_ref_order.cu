#include <cuda/atomic>

__global__ void k(int *data, int *count, int *out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> done(*count);
    if (blockIdx.x > 0) {
        data[blockIdx.x] = blockIdx.x;
        done.fetch_add(1, cuda::memory_order_release);
    } else {
        while (done.load(cuda::memory_order_acquire) < 2) {}
        *out = data[1] + data[2];
    }
}
