// Prints what the CUDA runtime answers to calls that are wrong, or nearly so.
#include <stdio.h>

#define SHOW(...) (printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__)), cudaGetLastError())
#define LAUNCH(...) (__VA_ARGS__, printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError())))

__device__ int table[4];
__global__ void empty() {}
__global__ void __launch_bounds__(64) bounded() {}

int main() {
    char *device, *pinned, host[64] = {};
    void *result;
    size_t size;
    float time;
    int number;
    cudaStream_t stream, other;
    cudaEvent_t timed, untimed;
    cudaGraph_t graph;
    cudaMalloc(&device, 64);
    cudaMallocHost(&pinned, 64);
    cudaStreamCreate(&stream);
    cudaStreamCreate(&other);
    cudaEventCreate(&timed);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);

    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceGetLimit(&size, (cudaLimit)99));
    SHOW(cudaMalloc(&result, 1ull << 50));
    SHOW(cudaMalloc(&result, 0));
    SHOW(cudaMalloc((void **)nullptr, 8));
    SHOW(cudaMallocManaged(&result, 0));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 8));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(host));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostGetDevicePointer(&result, host, 0));
    SHOW(cudaMemcpy(device, host, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, nullptr, 8, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device + 32, host, 64, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, host + 8, 8, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 8, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, host, 8, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(device, pinned, 8, cudaMemcpyDefault));
    SHOW(cudaMemcpy2D(device, 4, host, 8, 8, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(host, 0, 8));
    SHOW(cudaMemset(device, 0, 65));
    SHOW(cudaMemset2D(device, 4, 0, 8, 2));
    SHOW(cudaMemcpyToSymbol(table, host, 20));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaStreamCreateWithFlags(&other, 8));
    SHOW(cudaEventCreateWithFlags(&timed, 64));
    SHOW(cudaEventQuery(timed));
    SHOW(cudaEventElapsedTime(&time, timed, timed));
    cudaEventRecord(untimed);
    SHOW(cudaEventElapsedTime(&time, untimed, untimed));
    SHOW(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    LAUNCH(empty<<<0, 1>>>());
    LAUNCH(empty<<<1, 1025>>>());
    LAUNCH(empty<<<dim3(1, 65536), 1>>>());
    LAUNCH(empty<<<1, 1, 49 << 10>>>());
    LAUNCH(bounded<<<1, 128>>>());
    SHOW(cudaLaunchKernel((void *)main, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchCooperativeKernel((void *)empty, 1 << 20, 1, nullptr, 0, 0));

    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamEndCapture(stream, &graph));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamSynchronize(stream));
    LAUNCH(empty<<<1, 1, 0, stream>>>());
    SHOW(cudaStreamEndCapture(stream, &graph));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    LAUNCH(empty<<<1, 1>>>());
    SHOW(cudaStreamEndCapture(stream, &graph));
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaEventRecord(untimed, stream);
    cudaStreamWaitEvent(other, untimed);
    empty<<<1, 1, 0, other>>>();
    SHOW(cudaStreamEndCapture(stream, &graph));

    cudaSetDevice(99);
    empty<<<1, 1>>>();
    SHOW(cudaPeekAtLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaFree(device));
    SHOW(cudaFree(device));
    SHOW(cudaFree(pinned));
    puts(cudaGetErrorString(cudaErrorMemoryAllocation));
}
