// What a thread may rely on. NVSHMEM's model needs more than one notion of "before".
#pragma once
#include "facts.cuh"

enum Aspect {
    HAPPENED,   // came first. That suffices for a load, or for a store that is only overwritten.
    VISIBLE,    // stores that this thread is sure to see
    RELEASED,   // stores that a fence has followed, so that a flag can pass them on
    FENCED,     // puts that arrive before their PE's later ones to the same target
    COMPLETE,   // puts and non-blocking calls that a quiet has followed
    VOUCHED,    // single calls whose own signal has been seen; see `ticket`
    DELIVERED,  // and then one for each PE: puts that have arrived if it was their target
};

// An array with a set of facts for each aspect. It never changes, and null knows nothing.
using Knowledge = const VectorClock *;

INLINE int aspects() { return DELIVERED + this_pe()->pes; }
INLINE VectorClock in(Knowledge known, int aspect) { return known ? known[aspect] : nullptr; }

OUTLINE VectorClock *copy_of(Knowledge known) {
    VectorClock *copy = (VectorClock *)allocate(aspects() * sizeof(VectorClock));
#pragma unroll 1
    for (int aspect = 0; aspect < aspects(); ++aspect) copy[aspect] = in(known, aspect);
    return copy;
}

OUTLINE Knowledge combined(Knowledge a, Knowledge b) {
    if (a == b || !a || !b) return a ? a : b;
    VectorClock *both = nullptr;
#pragma unroll 1
    for (int aspect = 0; aspect < aspects(); ++aspect) {
        const VectorClock facts = join(a[aspect], b[aspect]);
        if (facts == a[aspect]) continue;
        if (!both) both = copy_of(a);
        both[aspect] = facts;
    }
    return both ? both : a;
}

INLINE u64 ticket(Event event) {
    return (u64)pe_of(event.key) << 57 ^ (event.key >> kBlockShift) << 32 ^ event.time;
}

INLINE u64 key_of(const Block *block, u32 index) {
    return (u64)block->pe->rank << kPeShift | (u64)block->number << kBlockShift | index;
}

// A record passes from thread to thread, and is wiped when a new one first uses it.
INLINE Thread *own(const Block *block, Thread *thread, u32 index) {
    const u64 owner = key_of(block, index) | block->pe->checker->serial << 50;
    if (thread->owner != owner) {
        thread->owner = owner;
        thread->known = nullptr;
        thread->warp_time = thread->call = 0;
    }
    return thread;
}

INLINE Thread *self() { return own(nvlab_block(), nvlab_thread(), nvlab_thread()->index); }
INLINE Knowledge &known_to(Thread *thread) { return (Knowledge &)thread->known; }

// A thread at one instant. What it knows of its own block is kept as two times rather than as
// facts, so that a kernel which only uses barriers never builds a set.
struct Moment {
    Event event;
    u32 warp_time, barrier_time;
    Knowledge known;

    __device__ bool shares_barrier_with(Event earlier) const {
        if (block_key(earlier.key) != block_key(event.key)) return false;
        return earlier.key == event.key || earlier.time <= barrier_time ||
               (warp_key(earlier.key) == warp_key(event.key) && earlier.time <= warp_time);
    }

    __device__ bool follows(Event earlier, Aspect aspect) const {
        return shares_barrier_with(earlier) || covers(in(known, aspect), earlier);
    }

    __device__ __noinline__ VectorClock own_past() const {
        VectorClock facts = fact(event.key, event.time);
        if (barrier_time) facts = join(facts, fact(block_key(event.key), barrier_time));
        return warp_time > barrier_time ? join(facts, fact(warp_key(event.key), warp_time)) : facts;
    }
};

INLINE Moment moment_of(const Block *block, Thread *thread, u32 index) {
    own(block, thread, index);
    return {{key_of(block, index), block->now},
            thread->warp_time,
            block->barrier_time,
            known_to(thread)};
}

INLINE Moment now() { return moment_of(nvlab_block(), nvlab_thread(), nvlab_thread()->index); }

// So that what is done next is not taken for part of what has just been told.
INLINE void tick() { ++nvlab_block()->now; }

// All that a thread knows, its own past included: what it shares with those that it meets.
OUTLINE VectorClock *spelled_out(const Moment &moment) {
    VectorClock *known = copy_of(moment.known);
    const VectorClock past = moment.own_past();
    known[HAPPENED] = join(known[HAPPENED], past);
    known[VISIBLE] = join(known[VISIBLE], past);
    return known;
}
