// Starting and ending NVSHMEM, and its collective launch, on either backend.
//
// The pool has joined the PEs already. So each way to start only says which PE this one expects
// to be, for the worker to compare.
#include "call.h"
#include "nvshmem_host.h"

using nvlab::call;

// mpi.cpp has it, in a program that uses MPI.
__attribute__((weak)) void nvlab_find_rank(const void *communicator, int &rank, int &ranks);

namespace {

constexpr int kUnknown = -1;

// As in NVSHMEM, one stream takes all collective launches, so that no two need room at once.
struct CollectiveStream {
    cudaStream_t stream;
    cudaEvent_t event;

    CollectiveStream() {
        int least, greatest;
        cudaDeviceGetStreamPriorityRange(&least, &greatest);
        cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest);
        cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    }

    cudaError_t order(cudaStream_t first, cudaStream_t second) const {
        const cudaError_t error = cudaEventRecord(event, first);
        return error ? error : cudaStreamWaitEvent(second, event);
    }
};

}  // namespace

void nvshmem_init() { call("nvshmem_init", 0, kUnknown, kUnknown); }

int nvshmem_init_thread(int, int *provided) {
    nvshmem_init();
    nvshmem_query_thread(provided);
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t *attributes) {
    int rank = kUnknown, ranks = kUnknown;
    if (flags & NVSHMEMX_INIT_WITH_UNIQUEID) {
        rank = attributes->rank;
        ranks = attributes->ranks;
    } else if (flags & NVSHMEMX_INIT_WITH_MPI_COMM && nvlab_find_rank) {
        nvlab_find_rank(attributes->mpi_comm, rank, ranks);
    }
    return call("nvshmem_init", flags & NVSHMEMX_INIT_WITH_SHMEM, rank, ranks);
}

int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t *attributes) {
    return nvshmemx_init_attr(flags, attributes);
}

int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t *id) {
    *id = {"nvshmem_lab"};
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_set_attr_uniqueid_args(int rank, int ranks, const nvshmemx_uniqueid_t *id,
                                    nvshmemx_init_attr_t *attributes) {
    // With a real start, a PE that has not been sent the id would never find the others.
    const bool has_id = !strncmp(id->bytes, "nvshmem_lab", sizeof(id->bytes));
    *attributes = {nullptr, rank, has_id ? ranks : 0};
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_set_attr_mpi_comm_args(void *communicator, nvshmemx_init_attr_t *attributes) {
    attributes->mpi_comm = communicator;
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_init_status() { return call("nvshmemx_init_status"); }
void nvshmem_query_thread(int *provided) { *provided = NVSHMEM_THREAD_SERIALIZED; }
void nvshmem_finalize() { call("nvshmem_finalize"); }
void nvshmemx_hostlib_finalize() { nvshmem_finalize(); }
void nvshmem_global_exit(int status) { nvlab::exit_everywhere(status); }

int nvshmemx_collective_launch_query_gridsize(const void *kernel, dim3 block, void **,
                                              size_t shared, int *blocks) {
    int device, multiprocessors, each;
    if (cudaGetDevice(&device) ||
        cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device) ||
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, block.x * block.y * block.z,
                                                      shared))
        return NVSHMEMX_ERROR_INTERNAL;
    // MPS caps a client's multiprocessors but does not reserve them, so a full grid may hang.
    const bool is_shared = nvlab::settings.hook && getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    *blocks = is_shared ? (multiprocessors * each + 1) / 2 : multiprocessors * each;
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_collective_launch(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared, cudaStream_t stream) {
    if (!grid.x && !grid.y && !grid.z) {
        int blocks;
        if (nvshmemx_collective_launch_query_gridsize(kernel, block, arguments, shared, &blocks))
            return NVSHMEMX_ERROR_INTERNAL;
        grid = blocks;
    }
    static const CollectiveStream collective;
    cudaError_t error = collective.order(stream, collective.stream);
    if (!error)
        error =
            cudaLaunchCooperativeKernel(kernel, grid, block, arguments, shared, collective.stream);
    if (!error) error = collective.order(collective.stream, stream);
    if (!error) return NVSHMEMX_SUCCESS;
    fprintf(stderr, "nvshmemx_collective_launch failed: %s\n", cudaGetErrorString(error));
    return NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED;
}
