// Has the fault that its first argument names, unless there is a second argument.
#include <nvshmem.h>
#include <nvshmemx.h>

#include <string>

__global__ void set(int *x, int value) { x[threadIdx.x] = value; }  // set
__global__ void twice(int *y, const int *x) { y[threadIdx.x] = 2 * x[threadIdx.x]; }  // twice
__global__ void send(int *x, int pe) { nvshmem_int_p(x + threadIdx.x, 1, pe); }  // send
__global__ void await(uint64_t *flag) { nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1); }  // await

int main(int count, char **arguments) {
    const std::string fault = arguments[1];
    const bool is_fixed = count > 2;
    nvshmem_init();
    const int me = nvshmem_my_pe(), next = (me + 1) % nvshmem_n_pes();
    int *x = (int *)nvshmem_calloc(32, 4), *y = (int *)nvshmem_calloc(32, 4), *own, host[32];
    uint64_t *flag = (uint64_t *)nvshmem_calloc(1, 8);
    cudaMalloc(&own, sizeof(host));  // own
    cudaStream_t apart, blocking;
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaStreamCreate(&blocking);

    if (fault == "streams") {
        set<<<1, 32, 0, is_fixed ? blocking : apart>>>(x, 1);  // streams
        twice<<<1, 32>>>(y, x);  // streams
    } else if (fault == "copy") {
        set<<<1, 32, 0, apart>>>(x, 1);  // copy
        if (is_fixed) cudaStreamSynchronize(apart);
        cudaMemcpy(host, x, sizeof(host), cudaMemcpyDeviceToHost);  // copy
    } else if (fault == "peers") {
        send<<<1, 32>>>(x, next);  // peers
        if (is_fixed) nvshmemx_barrier_all_on_stream(0);
        twice<<<1, 32>>>(y, x);  // peers
    } else if (fault == "freed") {
        int *gone;
        cudaMalloc(&gone, sizeof(host));
        if (!is_fixed) cudaFree(gone);
        set<<<1, 32>>>(gone, 1);  // freed
        if (is_fixed) cudaFree(gone);
    } else if (fault == "freed_on_stream") {
        int *gone;
        cudaMallocAsync(&gone, sizeof(host), blocking);
        cudaStreamSynchronize(blocking);
        set<<<1, 32, 0, is_fixed ? blocking : apart>>>(gone, 1);  // freed_on_stream
        cudaFreeAsync(gone, blocking);
    } else if (fault == "unwritten") {
        cudaMemset(own, 0, is_fixed ? sizeof(host) : sizeof(host) - 4);
        twice<<<1, 32>>>(y, own);  // unwritten
    } else if (fault == "remote") {
        send<<<1, 32>>>(is_fixed ? x : own, next);  // remote
    } else if (fault == "sizes") {
        nvshmem_free(nvshmem_malloc(is_fixed ? 64 : 64 + me));  // sizes
    } else if (fault == "barrier") {
        if (me || is_fixed) nvshmem_barrier_all();  // barrier
    } else if (fault == "host_waits") {
        await<<<1, 1, 0, apart>>>(flag);
        if (!is_fixed) cudaStreamSynchronize(apart);  // host_waits
        nvshmemx_signal_op_on_stream(flag, 1, NVSHMEM_SIGNAL_SET, next, blocking);
    }
    cudaDeviceSynchronize();
    cudaFree(own);
    nvshmem_free(flag);
    nvshmem_free(y);
    nvshmem_free(x);
    nvshmem_finalize();
}
