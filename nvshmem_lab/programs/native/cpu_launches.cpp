// What nvcc's own host code calls, and each form of launch, for a program on the CPU.
#include <cuda_runtime_api.h>
#include <string.h>

#include <mutex>
#include <thread>
#include <vector>

#include "call.h"

using nvlab::call;

namespace {

struct Configuration {
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
};

// A launch's arguments may hold other launches. It is never freed, since static objects launch too.
std::vector<Configuration> &configurations() {
    thread_local auto *stack = new std::vector<Configuration>;
    return *stack;
}

// With --default-stream per-thread, the headers rename each call, and 0 is the thread's stream.
cudaStream_t or_own(cudaStream_t stream) { return stream ? stream : cudaStreamPerThread; }

cudaError_t launch(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                   cudaStream_t stream, bool is_cooperative = false, nvlab::u64 cluster = 0) {
    return call<cudaError_t>("launch", kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                             arguments, shared, stream, is_cooperative, cluster);
}

cudaError_t launch(const cudaLaunchConfig_t &config, cudaStream_t stream, const void *kernel,
                   void **arguments) {
    bool is_cooperative = false;
    nvlab::u64 cluster = 0;
    // The other attributes are hints, or only allow an overlap.
    for (const cudaLaunchAttribute *each = config.attrs; each < config.attrs + config.numAttrs;
         ++each) {
        const auto &shape = each->val.clusterDim;
        if (each->id == cudaLaunchAttributeCooperative) is_cooperative = each->val.cooperative;
        if (each->id == cudaLaunchAttributeClusterDimension)
            cluster = (nvlab::u64)shape.z << 32 | shape.y << 16 | shape.x;
    }
    return launch(kernel, config.gridDim, config.blockDim, arguments, config.dynamicSmemBytes,
                  stream, is_cooperative, cluster);
}

// `stream` is only for the kind that cudaStreamAddCallback takes.
struct Callback {
    void *function, *data;
    cudaStream_t stream;
    nvlab::u64 takes_stream;
};

void serve_callbacks() {
    for (Callback next; !call("next_callback", &next);) {
        if (next.takes_stream) {
            ((cudaStreamCallback_t)next.function)(next.stream, cudaSuccess, next.data);
        } else {
            ((cudaHostFn_t)next.function)(next.data);
        }
    }
}

cudaError_t add_callback(cudaStream_t stream, void *function, void *data, bool takes_stream) {
    static std::once_flag has_thread;
    std::call_once(has_thread, [] { std::thread(serve_callbacks).detach(); });
    return call<cudaError_t>("add_callback", stream, function, data, takes_stream);
}

}  // namespace

extern "C" {

// Each source's own name for this is made to lead here.
void nvlab_register_source(void (*register_all)(void **)) {
    static void *handle;
    register_all(&handle);
}

void __cudaRegisterFunction(void **, const char *stub, char *, const char *name) {
    call("register_kernel", stub, name, strlen(name));
}

void __cudaRegisterVar(void **, char *shadow, char *, const char *name) {
    call("register_variable", shadow, name, strlen(name), false);
}

void __cudaRegisterManagedVar(void **, void **pointer, char *, const char *name) {
    call("register_variable", pointer, name, strlen(name), true);
}

char __cudaInitModule(void **) { return true; }
void __cudaUnregisterFatBinary(void **) {}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
    *kernel = (cudaKernel_t)stub;
    return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    configurations().push_back({grid, block, shared, stream});
    return call("note_launch_line");  // the launch itself is made by generated code
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream) {
    if (configurations().empty()) return cudaErrorMissingConfiguration;
    const Configuration last = configurations().back();
    configurations().pop_back();
    *grid = last.grid;
    *block = last.block;
    *shared = last.shared;
    *(cudaStream_t *)stream = last.stream;
    return cudaSuccess;
}

#define LAUNCH(name, Kernel, is_cooperative)                                                       \
    cudaError_t name(Kernel kernel, dim3 grid, dim3 block, void **arguments, size_t shared,        \
                     cudaStream_t stream) {                                                        \
        return launch(kernel, grid, block, arguments, shared, stream, is_cooperative);             \
    }                                                                                              \
    cudaError_t name##_ptsz(Kernel kernel, dim3 grid, dim3 block, void **arguments, size_t shared, \
                            cudaStream_t stream) {                                                 \
        return launch(kernel, grid, block, arguments, shared, or_own(stream), is_cooperative);     \
    }

LAUNCH(__cudaLaunchKernel, cudaKernel_t, false)
LAUNCH(cudaLaunchKernel, const void *, false)
LAUNCH(cudaLaunchCooperativeKernel, const void *, true)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                void **arguments) {
    return launch(*config, config->stream, kernel, arguments);
}

cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t *config, const void *kernel,
                                     void **arguments) {
    return launch(*config, or_own(config->stream), kernel, arguments);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    return add_callback(stream, (void *)function, data, false);
}

cudaError_t cudaLaunchHostFunc_ptsz(cudaStream_t stream, cudaHostFn_t function, void *data) {
    return cudaLaunchHostFunc(or_own(stream), function, data);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void *data,
                                  unsigned) {
    return add_callback(stream, (void *)function, data, true);
}

cudaError_t cudaStreamAddCallback_ptsz(cudaStream_t stream, cudaStreamCallback_t function,
                                       void *data, unsigned flags) {
    return cudaStreamAddCallback(or_own(stream), function, data, flags);
}
}
