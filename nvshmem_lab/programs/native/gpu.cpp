// A program on a GPU is a library in a worker that has started CUDA and NVSHMEM already.
//
// The linker sends the program's calls of each `__wrap_` function here. Its device code was linked
// apart from its host code, and comes from the worker.
#include <cuda_runtime_api.h>
#include <fatbinary_section.h>
#include <stdlib.h>

#include "call.h"

using nvlab::call;

int main(int count, char **arguments, char **environment);

// The generated code lists them.
extern const int nvlab_source_count;

extern "C" {
extern char **environ;

void **__cudaRegisterFatBinary(void *wrapper);
void __cudaRegisterFatBinaryEnd(void **handle);
void __real___cudaRegisterFunction(void **, const char *, char *, const char *, int, uint3 *,
                                   uint3 *, dim3 *, dim3 *, int *);
cudaError_t __real_cudaSetDevice(int device);
cudaError_t __real_cudaDeviceGetAttribute(int *found, cudaDeviceAttr wanted, int device);
}

namespace {

const void *first_kernel;

// The GPU that stands for a number which the program took from its rank.
int device_for(int number, bool is_chosen = false) { return call("device_for", number, is_chosen); }

}  // namespace

nvlab::u64 nvlab::send(const Request &request) { return settings.hook(&request); }

extern "C" {

// Each source's own name for this is made to lead here.
void nvlab_register_source(void (*register_all)(void **)) {
    static const __fatBinC_Wrapper_t wrapper{FATBINC_MAGIC, FATBINC_VERSION,
                                             (const unsigned long long *)nvlab::settings.image};
    static void **const handle = __cudaRegisterFatBinary((void *)&wrapper);
    static int registered;
    register_all(handle);
    if (++registered == nvlab_source_count) __cudaRegisterFatBinaryEnd(handle);
}

void __wrap___cudaRegisterFunction(void **handle, const char *stub, char *function,
                                   const char *name, int threads, uint3 *thread, uint3 *block,
                                   dim3 *block_size, dim3 *grid_size, int *warp_size) {
    if (call("register_kernel", stub, name, __builtin_strlen(name)) && !first_kernel)
        first_kernel = stub;
    __real___cudaRegisterFunction(handle, stub, function, name, threads, thread, block, block_size,
                                  grid_size, warp_size);
}

[[noreturn]] void nvlab_run(int count, char **arguments) {
    cudaError_t error = __real_cudaSetDevice(call("own_device"));
    cudaFunction_t function = nullptr;
    if (!error && first_kernel) error = cudaGetFuncBySymbol(&function, first_kernel);
    const char *problem = error ? cudaGetErrorString(error) : "";
    call("is_loaded", function, problem, __builtin_strlen(problem));
    exit(main(count, arguments, environ));
}

cudaError_t __wrap_cudaSetDevice(int device) {
    return __real_cudaSetDevice(device_for(device, true));
}

cudaError_t __wrap_cudaDeviceGetAttribute(int *found, cudaDeviceAttr wanted, int device) {
    return __real_cudaDeviceGetAttribute(found, wanted, device_for(device));
}

#if CUDART_VERSION < 13000
#define __real_cudaGetDeviceProperties __real_cudaGetDeviceProperties_v2
#define __wrap_cudaGetDeviceProperties __wrap_cudaGetDeviceProperties_v2
#endif

cudaError_t __real_cudaGetDeviceProperties(cudaDeviceProp *properties, int device);

cudaError_t __wrap_cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    return __real_cudaGetDeviceProperties(properties, device_for(device));
}

// A reset would take the worker's NVSHMEM with it. The memory goes when the worker does.
cudaError_t __wrap_cudaDeviceReset() { return cudaDeviceSynchronize(); }
}
