// Which member of a family of NVSHMEM calls was made.
#pragma once
#include "checker/calls.cuh"
#include "memory.cuh"

struct Variant {
    u64 bits;

    __device__ u32 size() const { return (u8)bits; }
    __device__ char kind() const { return (u8)(bits >> 8); }
    __device__ u32 scope() const { return (u8)(bits >> 16); }
    __device__ bool has(Trait trait) const { return bits >> 24 >> trait & 1; }
    __device__ bool only_fetches() const {
        return (bits >> 24 & ((1 << F_POLLS) - 1)) == 1 << F_FETCH;
    }

    // What a checked build has told of how the result is used.
    __device__ u32 reading() const {
        return (has(F_POLLS) ? IS_POLL : 0) | (has(F_COMPARED) ? IS_COMPARED : 0) |
               (has(F_USED) ? IS_USED : 0) | (has(F_CONSULTED) ? OBSERVES : 0);
    }

    __device__ long long ordered(u64 value) const {
        return ::ordered(value, size(), kind() == 'i');
    }

    // Saturates, so that an absurd count is out of bounds rather than small.
    __device__ u64 bytes(u64 count) const { return count >> 56 ? ~0ull >> 1 : count * size(); }
};

INLINE void join_group(Variant variant) {
    if (variant.scope() == WARP_SCOPE) __syncwarp();
    if (variant.scope() == BLOCK_SCOPE) __syncthreads();
}

// To the checker, each call is an event of its own.
template <class Work> INLINE void as_one_call(Work work) {
    if (CHECKED) tick();
    work();
    if (CHECKED) tick();
}

// The whole group meets, one thread does its work, and the group meets again.
template <class Work> INLINE void as_group(Variant variant, u64 nbytes, Work work) {
    const u32 index = nvlab_thread()->index, scope = variant.scope();
    // The caller has left a digest of the call in `result`.
    if (CHECKED && scope != THREAD_SCOPE) {
        self()->call = nvlab_thread()->result | 1;
        self()->call_bytes = nbytes;
    }
    join_group(variant);
    if (CHECKED && scope != THREAD_SCOPE) {
        check_group_call(scope == WARP_SCOPE);
        join_group(variant);
    }
    if (scope == THREAD_SCOPE || (scope == WARP_SCOPE ? index % 32 : index) == 0) as_one_call(work);
    join_group(variant);
    if (CHECKED) self()->call = 0;
}

// A polling loop that gets stuck is reported with what it last looked at.
INLINE void note_poll(u64 address, Variant variant) {
    nvlab_thread()->a = address;
    nvlab_thread()->c = variant.bits;
}
