// The recorder on a GPU. It needs none of NVSHMEM's headers, so it builds in a moment.
#include "recorder.cuh"

using recorder::u32;
using recorder::u64;

extern "C" {
// The host sets it before each launch.
__device__ recorder::Log *nvlab_trace_log;

// Two of the wrappers.
__device__ int nvlab_team_n_pes(int team);
__device__ int nvlab_team_translate_pe(int team, int rank, int other_team);
}

struct Gpu {
    static __device__ u64 now() {
        u64 nanoseconds;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
        return nanoseconds;
    }

    static __device__ u64 block() {
        return ((u64)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }

    static __device__ u32 thread() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }

    static __device__ int team_size(int team) { return nvlab_team_n_pes(team); }

    static __device__ int member(int team, int rank) {
        constexpr int kWorld = 0;
        return nvlab_team_translate_pe(team, rank, kWorld);
    }
};

extern "C" __device__ void nvlab_trace_begin() { recorder::Recorder<Gpu>{nvlab_trace_log}.begin(); }

extern "C" __device__ u64 nvlab_trace_clock() { return Gpu::now(); }

extern "C" __device__ u64 nvlab_trace_record(u32 site, u32 group, u64 start, u64 nbytes, int peer,
                                             int team, u64 previous) {
    return recorder::Recorder<Gpu>{nvlab_trace_log}.record(
        {site, group, start, nbytes, peer, team, previous});
}
