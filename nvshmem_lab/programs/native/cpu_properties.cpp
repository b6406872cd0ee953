// The runtime's calls that fill or take a struct, whose layout only the program's headers know.
//
// The device has the limits of an H100, since the CPU backend keeps to those.
#include <cuda_runtime_api.h>
#include <stdio.h>

#include <map>
#include <mutex>
#include <string>

#include "call.h"

using nvlab::call;
using nvlab::u64;

namespace {

// Each is a field of cudaDeviceProp, its attribute, and its value.
#define FOR_EACH_PROPERTY(each)                                                                    \
    each(major, ComputeCapabilityMajor, 9);                                                        \
    each(minor, ComputeCapabilityMinor, 0);                                                        \
    each(multiProcessorCount, MultiProcessorCount, 132);                                           \
    each(warpSize, WarpSize, 32);                                                                  \
    each(maxThreadsPerBlock, MaxThreadsPerBlock, 1024);                                            \
    each(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor, 2048);                          \
    each(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor, 32);                              \
    each(maxThreadsDim[0], MaxBlockDimX, 1024);                                                    \
    each(maxThreadsDim[1], MaxBlockDimY, 1024);                                                    \
    each(maxThreadsDim[2], MaxBlockDimZ, 64);                                                      \
    each(maxGridSize[0], MaxGridDimX, 0x7fffffff);                                                 \
    each(maxGridSize[1], MaxGridDimY, 65535);                                                      \
    each(maxGridSize[2], MaxGridDimZ, 65535);                                                      \
    each(sharedMemPerBlock, MaxSharedMemoryPerBlock, 48 << 10);                                    \
    each(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin, 227 << 10);                         \
    each(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor, 228 << 10);                 \
    each(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock, 1 << 10);                        \
    each(totalConstMem, TotalConstantMemory, 64 << 10);                                            \
    each(regsPerBlock, MaxRegistersPerBlock, 65536);                                               \
    each(regsPerMultiprocessor, MaxRegistersPerMultiprocessor, 65536);                             \
    each(memPitch, MaxPitch, 0x7fffffff);                                                          \
    each(textureAlignment, TextureAlignment, 512);                                                 \
    each(l2CacheSize, L2CacheSize, 50 << 20);                                                      \
    each(persistingL2CacheMaxSize, MaxPersistingL2CacheSize, 30 << 20);                            \
    each(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize, 128 << 20);                         \
    each(memoryBusWidth, GlobalMemoryBusWidth, 5120);                                              \
    each(asyncEngineCount, AsyncEngineCount, 3);                                                   \
    each(concurrentKernels, ConcurrentKernels, 1);                                                 \
    each(cooperativeLaunch, CooperativeLaunch, 1);                                                 \
    each(streamPrioritiesSupported, StreamPrioritiesSupported, 1);                                 \
    each(unifiedAddressing, UnifiedAddressing, 1);                                                 \
    each(canMapHostMemory, CanMapHostMemory, 1);                                                   \
    each(hostRegisterSupported, HostRegisterSupported, 1);                                         \
    each(managedMemory, ManagedMemory, 1);                                                         \
    each(concurrentManagedAccess, ConcurrentManagedAccess, 1);                                     \
    each(memoryPoolsSupported, MemoryPoolsSupported, 1);                                           \
    each(globalL1CacheSupported, GlobalL1CacheSupported, 1);                                       \
    each(localL1CacheSupported, LocalL1CacheSupported, 1)

constexpr int kClockKilohertz = 1000000;  // clock() counts nanoseconds

// Programs keep the pointer.
const char *error_text(const char *part, cudaError_t error) {
    static std::mutex lock;
    static auto *texts = new std::map<std::pair<const char *, int>, std::string>;
    char text[256] = {};
    call(part, error, text, sizeof(text) - 1);
    const std::lock_guard guard(lock);
    return texts->try_emplace({part, error}, text).first->second.c_str();
}

cudaError_t copy_planes(const char *name, const cudaMemcpy3DParms &copy, cudaStream_t stream) {
    if (copy.srcArray || copy.dstArray) return call<cudaError_t>("cudaMemcpy3D with a cudaArray");
    const auto start = [](const cudaPitchedPtr &planes, const cudaPos &at, size_t plane) {
        return (char *)planes.ptr + ((at.z + plane) * planes.ysize + at.y) * planes.pitch + at.x;
    };
    cudaError_t error = cudaSuccess;
    for (size_t plane = 0; !error && plane < copy.extent.depth; ++plane)
        error = call<cudaError_t>(name, start(copy.dstPtr, copy.dstPos, plane), copy.dstPtr.pitch,
                                  start(copy.srcPtr, copy.srcPos, plane), copy.srcPtr.pitch,
                                  copy.extent.width, copy.extent.height, copy.kind, stream);
    return error;
}

}  // namespace

extern "C" {

const char *cudaGetErrorName(cudaError_t error) { return error_text("error_name", error); }
const char *cudaGetErrorString(cudaError_t error) { return error_text("error_string", error); }

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    if (const auto error = call<cudaError_t>("require_device", device)) return error;
    *properties = {};
    snprintf(properties->name, sizeof(properties->name), "nvshmem_lab CPU backend");
#define SET(field, attribute, value) properties->field = value
    FOR_EACH_PROPERTY(SET);
#if CUDART_VERSION < 13000
    properties->clockRate = properties->memoryClockRate = kClockKilohertz;
    properties->deviceOverlap = true;
#endif
    size_t available;
    return call<cudaError_t>("cudaMemGetInfo", &available, &properties->totalGlobalMem);
}

// Any other attribute is a feature that the device lacks, a limit of one, or a place on a bus.
cudaError_t cudaDeviceGetAttribute(int *found, cudaDeviceAttr wanted, int device) {
    if (const auto error = call<cudaError_t>("require_device", device)) return error;
    if (wanted <= 0 || wanted >= cudaDevAttrMax)
        return call<cudaError_t>("fail", cudaErrorInvalidValue);
    const bool is_clock = wanted == cudaDevAttrClockRate || wanted == cudaDevAttrMemoryClockRate;
    *found = is_clock ? kClockKilohertz : wanted == cudaDevAttrGpuOverlap;
#define FIND(field, attribute, value) *found = wanted == cudaDevAttr##attribute ? value : *found
    FOR_EACH_PROPERTY(FIND);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel) {
    struct {
        u64 static_shared, dynamic_shared, threads;
    } limits;
    if (const auto error = call<cudaError_t>("kernel_limits", &limits, kernel)) return error;
    *attributes = {};
    attributes->sharedSizeBytes = limits.static_shared;
    attributes->maxDynamicSharedSizeBytes = limits.dynamic_shared;
    attributes->maxThreadsPerBlock = limits.threads;
    attributes->numRegs = 32;  // the most with which registers never limit the occupancy
    attributes->ptxVersion = attributes->binaryVersion = 90;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *address) {
    *attributes = {};
    attributes->type = call<cudaMemoryType>("memory_type", address);
    attributes->device = cudaInvalidDeviceId;
    if (attributes->type != cudaMemoryTypeDevice) attributes->hostPointer = (void *)address;
    if (attributes->type == cudaMemoryTypeUnregistered) return cudaSuccess;
    attributes->devicePointer = (void *)address;
    return call<cudaError_t>("cudaGetDevice", &attributes->device);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr *planes, cudaExtent extent) {
    *planes = {nullptr, 0, extent.width, extent.height};
    return call<cudaError_t>("cudaMallocPitch", &planes->ptr, &planes->pitch, extent.width,
                             extent.height * extent.depth);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms *copy) {
    return copy_planes("cudaMemcpy2D", *copy, nullptr);
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms *copy, cudaStream_t stream) {
    return copy_planes("cudaMemcpy2DAsync", *copy, stream);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr planes, int value, cudaExtent extent,
                              cudaStream_t stream) {
    cudaError_t error = cudaSuccess;
    for (size_t plane = 0; !error && plane < extent.depth; ++plane)
        error = call<cudaError_t>("cudaMemset2DAsync",
                                  (char *)planes.ptr + plane * planes.ysize * planes.pitch,
                                  planes.pitch, value, extent.width, extent.height, stream);
    return error;
}

cudaError_t cudaMemset3D(cudaPitchedPtr planes, int value, cudaExtent extent) {
    return cudaMemset3DAsync(planes, value, extent, nullptr);
}
}
