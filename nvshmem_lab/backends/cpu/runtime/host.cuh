// The runtime is CUDA C++ that is lowered like a kernel, except that its pointers are the host's
// own. These functions have no definition: the lowering replaces each call.
#pragma once
#include "layout.h"

extern "C" {
__device__ Block *nvlab_block();
__device__ Thread *nvlab_thread();
// Let the other threads run, and go on in the scheduler's next pass.
__device__ void nvlab_yield();
// Unwind to the scheduler, and end the launch on this PE.
__device__ void nvlab_stop();
__device__ u64 nvlab_host(void *function, u64 a, u64 b, u64 c, u64 d, u64 e);
}

#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__
// Kernels call an ENTRY as they do their own functions. A NATIVE has the host's calling convention.
#define ENTRY(result, name) extern "C" __device__ result call_##name
#define NATIVE(result, name) extern "C" __device__ result native_##name

template <class T> INLINE T fresh(const T &shared) { return *(const volatile T *)&shared; }
template <class T, class U> INLINE void publish(T &shared, U value) {
    *(volatile T *)&shared = value;
}

INLINE u64 host(void *function, u64 a = 0, u64 b = 0, u64 c = 0, u64 d = 0, u64 e = 0) {
    return nvlab_host(function, a, b, c, d, e);
}

INLINE u64 nanoseconds(const Pe *pe) {
    constexpr int kMonotonic = 1;
    u64 time[2];
    host(pe->clock, kMonotonic, (u64)time);
    return time[0] * 1000000000 + time[1];
}

INLINE Thread *thread_of(const Block *block, u32 index) {
    return (Thread *)(block->stacks + index * block->grid->stack_size);
}

INLINE u32 site_of(const Block *block, u32 index) {
    const u32 own = block->resume[index] >> 16;
    return own ? own : thread_of(block, index)->site;
}

INLINE Pe *this_pe() { return nvlab_block()->pe; }
