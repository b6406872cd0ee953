// Has the worker time each launch of a traced program on a GPU.
#include <cuda_runtime_api.h>

#include "call.h"

using nvlab::call;

namespace {

template <class Launch>
cudaError_t timed(const void *kernel, dim3 grid, dim3 block, cudaStream_t stream, Launch launch) {
    const auto ticket = call<nvlab::u64>("launch_begins", kernel, grid.x, grid.y, grid.z, block.x,
                                         block.y, block.z, stream);
    const cudaError_t error = launch();
    call("step_ends", ticket);
    return error;
}

cudaStream_t or_own(cudaStream_t stream) { return stream ? stream : cudaStreamPerThread; }

}  // namespace

#define LAUNCH(name, resolved_stream)                                                              \
    cudaError_t __real_##name(const void *, dim3, dim3, void **, size_t, cudaStream_t);            \
    cudaError_t __wrap_##name(const void *kernel, dim3 grid, dim3 block, void **arguments,         \
                              size_t shared, cudaStream_t stream) {                                \
        return timed(kernel, grid, block, resolved_stream, [&] {                                   \
            return __real_##name(kernel, grid, block, arguments, shared, stream);                  \
        });                                                                                        \
    }

#define CONFIGURED_LAUNCH(name, resolved_stream)                                                   \
    cudaError_t __real_##name(const cudaLaunchConfig_t *, const void *, void **);                  \
    cudaError_t __wrap_##name(const cudaLaunchConfig_t *config, const void *kernel,                \
                              void **arguments) {                                                  \
        return timed(kernel, config->gridDim, config->blockDim, resolved_stream,                   \
                     [&] { return __real_##name(config, kernel, arguments); });                    \
    }

extern "C" {

LAUNCH(cudaLaunchKernel, stream)
LAUNCH(cudaLaunchKernel_ptsz, or_own(stream))
LAUNCH(cudaLaunchCooperativeKernel, stream)
LAUNCH(cudaLaunchCooperativeKernel_ptsz, or_own(stream))
CONFIGURED_LAUNCH(cudaLaunchKernelExC, config->stream)
CONFIGURED_LAUNCH(cudaLaunchKernelExC_ptsz, or_own(config->stream))

#if CUDART_VERSION >= 13000
LAUNCH(__cudaLaunchKernel, stream)
LAUNCH(__cudaLaunchKernel_ptsz, or_own(stream))

cudaError_t __real___cudaGetKernel(cudaKernel_t *kernel, const void *stub);

cudaError_t __wrap___cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
    const cudaError_t error = __real___cudaGetKernel(kernel, stub);
    call("note_handle", *kernel, stub);
    return error;
}
#endif

unsigned __real___cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);

unsigned __wrap___cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared,
                                            cudaStream_t stream) {
    call("note_launch_line");
    return __real___cudaPushCallConfiguration(grid, block, shared, stream);
}
}
