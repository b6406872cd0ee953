// The edges that barriers and fences make.
#pragma once
#include "knowledge.cuh"

// CUDA's fences release stores. NVSHMEM's also order, or complete, the PE's puts that they follow.
OUTLINE void check_fence(Aspect strength) {
    VectorClock *known = spelled_out(now());
    const VectorClock issued = about_pe(known[HAPPENED], this_pe()->rank);
    known[RELEASED] = known[VISIBLE];
    if (strength >= FENCED) known[FENCED] = join(known[FENCED], issued);
    if (strength >= COMPLETE) known[COMPLETE] = join(known[COMPLETE], issued);
    known_to(self()) = known;
    tick();
}

INLINE Knowledge known_by(Block *block, u32 index) {
    return known_to(own(block, thread_of(block, index), index));
}

// Threads `first` to `end`, which are a whole warp or the whole block, pool what they know.
OUTLINE void check_full_barrier(Block *block, u32 first, u32 end) {
    Knowledge pooled = nullptr, last = nullptr;
#pragma unroll 1
    for (u32 index = first; index < end; ++index)
        if (known_by(block, index) != last)
            pooled = combined(pooled, last = known_by(block, index));
    const bool is_whole_block = end - first == block->grid->threads;
#pragma unroll 1
    for (u32 index = first; index < end; ++index) {
        known_to(thread_of(block, index)) = pooled;
        if (!is_whole_block) thread_of(block, index)->warp_time = block->now;
    }
    if (is_whole_block) block->barrier_time = block->now;
    ++block->now;
}

// Any other group has to name its members. Each of them arrives, and later each may leave.
OUTLINE void check_arrival(Block *block, u32 index, void *&pooled) {
    pooled = (void *)combined((Knowledge)pooled,
                              spelled_out(moment_of(block, thread_of(block, index), index)));
    ++block->now;
}

INLINE void check_departure(Block *block, u32 index, void *pooled) {
    known_to(thread_of(block, index)) = (Knowledge)pooled;
}

// Two slots a PE, since none can be more than one meeting ahead of another.
INLINE Knowledge &brought_to_meeting(int rank, int team, u64 number) {
    return (Knowledge &)checker()->histories[rank * TEAMS + team].brought[number % 2];
}

OUTLINE void check_joining(int team, u64 number) {
    VectorClock *known = spelled_out(now());
    known[RELEASED] = known[VISIBLE];
    brought_to_meeting(this_pe()->rank, team, number) = known;
    tick();
}

INLINE void learn(Knowledge news) { known_to(self()) = combined(known_to(self()), news); }

#if CHECKED
NATIVE(void, fence)(Block *, Thread *) { check_fence(RELEASED); }
#endif
