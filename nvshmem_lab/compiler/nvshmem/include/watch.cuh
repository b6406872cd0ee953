// What the quick build's wrappers add to NVSHMEM's calls: checks, notes of who waits for what, and
// a way out of the kernel. backends/gpu/worker/records.py has the host's view of these structures.

namespace nvlab {

typedef unsigned int u32;
typedef unsigned long long u64;

enum Problem : u32 {
    NONE,
    INVALID_PE,
    INVALID_TEAM,
    INVALID_SIGNAL,
    INVALID_COMPARISON,
    BAD_READ,
    BAD_WRITE
};

// One for each thread. `site` is 0 unless the thread is in a blocking call, or left from one.
struct Note {
    u32 site, comparison;
    u64 address, wanted, seen;
};

// In the host's memory, so a launch that went well needs no copy to find that out. There is
// one for each stream, which keeps `step` at the operation that it has reached.
struct Alarm {
    u32 is_abandoned, problem, site;
    int value;
    u64 thread, address, nbytes;
    u32 faulted_step, step;
};

struct Setup {
    u64 heap_start, heap_end;
    Note *notes;
    Alarm *alarm;
    u32 note_count, pes, teams;
};

// `is_abandoned` is first because the guards in the cell's own PTX read it there.
struct Flags {
    u32 is_abandoned, is_cancelled, has_faulted;
};

}  // namespace nvlab

// The cell's PTX defines these, since it is the one object that every link has.
extern "C" {
extern __constant__ nvlab::Setup nvlab_setup;
extern __device__ nvlab::Flags nvlab_flags;
}

#define NVLAB_INLINE static __device__ __forceinline__
#define NVLAB_OUTLINE static __device__ __noinline__

namespace nvlab {

// A wait that ends sooner than this touches nothing but its variable.
constexpr u32 kPollsPerNote = 128;

NVLAB_INLINE u64 thread_number() {
    const u64 block = ((u64)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return block * (blockDim.x * blockDim.y * blockDim.z) + thread;
}

NVLAB_INLINE bool is_set(const u32 &flag) { return *(const volatile u32 *)&flag; }

// A barrier counts a thread that has exited as arrived. The flag stops those whom that releases.
NVLAB_OUTLINE void abandon() {
    if (!atomicExch(&nvlab_flags.is_abandoned, 1)) nvlab_setup.alarm->is_abandoned = 1;
    __threadfence_system();
}

// Inline, so that the assembler sees that nothing has to be saved across the call.
NVLAB_INLINE void exit_thread() {
    asm volatile("exit;");
    __builtin_unreachable();
}

NVLAB_INLINE void leave() {
    abandon();
    exit_thread();
}

NVLAB_OUTLINE void raise_alarm(u32 site, Problem problem, int value, u64 address, u64 nbytes) {
    volatile Alarm *alarm = nvlab_setup.alarm;
    // An earlier kernel of another module may have raised it, and this fault may follow from that.
    if (!atomicExch(&nvlab_flags.has_faulted, 1) && !alarm->problem) {
        alarm->faulted_step = alarm->step;
        alarm->site = site;
        alarm->value = value;
        alarm->thread = thread_number();
        alarm->address = address;
        alarm->nbytes = nbytes;
        __threadfence_system();
        alarm->problem = problem;
        atomicExch(&nvlab_flags.is_cancelled, 1);
    }
    abandon();
}

NVLAB_INLINE void fail(u32 site, Problem problem, int value, u64 address = 0, u64 nbytes = 0) {
    raise_alarm(site, problem, value, address, nbytes);
    exit_thread();
}

// Checks

NVLAB_INLINE void require_below(u32 site, Problem problem, int value, u32 limit) {
    if ((u32)value >= limit) fail(site, problem, value);
}

NVLAB_INLINE void require_comparison(u32 site, int comparison) {
    require_below(site, INVALID_COMPARISON, comparison, NVSHMEM_CMP_GE + 1);
}

NVLAB_INLINE void require_signal(u32 site, int operation) {
    if (operation != NVSHMEM_SIGNAL_SET && operation != NVSHMEM_SIGNAL_ADD)
        fail(site, INVALID_SIGNAL, operation);
}

NVLAB_INLINE bool is_symmetric(u64 address, u64 nbytes) {
    const u64 end = nvlab_setup.heap_end;
    return !nbytes ||
           (address >= nvlab_setup.heap_start && address < end && nbytes <= end - address);
}

// For a collective's operands, which name no one PE.
NVLAB_INLINE void require_symmetric(u32 site, Problem problem, const void *start, u64 nbytes) {
    if (!is_symmetric((u64)start, nbytes)) fail(site, problem, -1, (u64)start, nbytes);
}

NVLAB_INLINE void require_remote(u32 site, Problem problem, const void *start, u64 nbytes, int pe) {
    const bool is_pe = (u32)pe < nvlab_setup.pes;
    if (!is_pe || !is_symmetric((u64)start, nbytes))
        fail(site, is_pe ? problem : INVALID_PE, pe, (u64)start, nbytes);
}

NVLAB_OUTLINE void require_strided(u32 site, Problem problem, const void *start, long long stride,
                                   u64 count, u32 size, int pe) {
    require_remote(site, problem, start, count ? size : 0, pe);
    if (count)
        require_remote(site, problem, (const char *)start + (count - 1) * stride * size, size, pe);
}

// A group makes its call whole or not at all. Its first barrier waits out a member that is leaving.

NVLAB_INLINE void gather_thread() {
    if (is_set(nvlab_flags.is_abandoned)) leave();
}

NVLAB_INLINE void gather_warp() {
    __syncwarp();
    if (__any_sync(~0u, is_set(nvlab_flags.is_abandoned))) leave();
}

NVLAB_INLINE void gather_block() {
    __syncthreads();
    if (__syncthreads_or(is_set(nvlab_flags.is_abandoned))) leave();
}

// Notes

NVLAB_OUTLINE void note_site(u32 site) {
    const u64 thread = thread_number();
    if (thread < nvlab_setup.note_count) *(volatile u32 *)&nvlab_setup.notes[thread].site = site;
}

// Says what the thread still waits for, and leaves if the launch has been cancelled.
NVLAB_OUTLINE void note_wait(u32 site, u64 address, int comparison, u64 wanted, u64 seen) {
    const u64 thread = thread_number();
    if (thread < nvlab_setup.note_count) {
        volatile Note *note = nvlab_setup.notes + thread;
        note->comparison = comparison;
        note->address = address;
        note->wanted = wanted;
        note->seen = seen;
        if (note->site != site) __threadfence();
        note->site = site;
    }
    if (is_set(nvlab_flags.is_cancelled)) leave();
}

// Waits. `test` is the one of NVSHMEM's tests that asks the same question.

template <class T, class Test>
NVLAB_INLINE void poll(u32 site, T *variable, int comparison, T wanted, Test test) {
    u64 polls = 0;
#pragma unroll 1
    while (!test())
        if (++polls % kPollsPerNote == 0)
            note_wait(site, (u64)variable, comparison, wanted, *(volatile T *)variable);
    if (polls >= kPollsPerNote) note_site(0);
}

// A loop round a test is a wait too, so a test that fails can be cancelled.
template <class T>
NVLAB_INLINE int tested(u32 site, T *variable, int comparison, T wanted, int holds) {
    if (!holds && is_set(nvlab_flags.is_cancelled))
        note_wait(site, (u64)variable, comparison, wanted, *(volatile T *)variable);
    return holds;
}

template <class T> NVLAB_INLINE T value_at(T value, size_t) { return value; }
template <class T> NVLAB_INLINE T value_at(T *values, size_t index) { return values[index]; }

NVLAB_OUTLINE size_t next_included(const int *status, size_t index, size_t count) {
#pragma unroll 1
    while (index < count && status && status[index]) ++index;
    return index;
}

// Each in turn, since one may hold for a while and then no more.
template <class T, class Values, class Wait>
NVLAB_INLINE void wait_for_all(T *variables, size_t count, const int *status, Values values,
                               Wait wait) {
#pragma unroll 1
    for (size_t i = 0; (i = next_included(status, i, count)) < count; ++i)
        wait(variables + i, value_at(values, i));
}

// For _any and _some, whose tests answer `nothing` until one holds. The first stands for the set.
template <class T, class Values, class Test>
NVLAB_INLINE size_t wait_for_one(u32 site, T *variables, size_t count, const int *status,
                                 int comparison, Values values, size_t nothing, Test test) {
    const size_t first = next_included(status, 0, count);
    size_t found = nothing;
    if (first < count)
        poll(site, variables + first, comparison, value_at(values, first),
             [&] { return (found = test()) != nothing; });
    return found;
}

}  // namespace nvlab
