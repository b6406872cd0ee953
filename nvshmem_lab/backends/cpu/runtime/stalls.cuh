// What a PE does when none of its threads can go on: give up the core, and look for a deadlock.
//
// Each PE counts its passes that made progress. One that has made none while the sum of all the
// counts stood still publishes that sum. If every PE has ended or has published the present sum,
// nothing can ever change again.
#pragma once
#include "streams.cuh"

constexpr u64 kEagerNanoseconds = 2000000;
constexpr u64 kNapMicroseconds = 200;
// Longer than any sleep, and more passes than the barriers in one turn of a polling loop take.
constexpr u64 kCalmNanoseconds = 200000000, kCalmPasses = 32;

struct Stall {
    u64 since, calm_since, calm_passes, progress;
};

INLINE u64 total_progress(const Pe *pe) {
    u64 total = 1;  // so that it differs from a `stalled_at` that was never set
#pragma unroll 1
    for (int rank = 0; rank < pe->pes; ++rank) total += fresh(pe->peers[rank].progress);
    return total;
}

INLINE bool is_everyone_stalled(const Pe *pe, u64 progress) {
#pragma unroll 1
    for (const Peer *peer = pe->peers; peer < pe->peers + pe->pes; ++peer)
        if (!fresh(peer->has_ended) && fresh(peer->stalled_at) != progress) return false;
    __threadfence_system();
    return total_progress(pe) == progress;
}

// True if this is a deadlock.
INLINE bool idle(Pe *pe, Stall &stall) {
    const u64 now = nanoseconds(pe);
    if (!stall.since) stall.since = now;
    if (now - stall.since < kEagerNanoseconds || can_admit(pe)) {
        host(pe->yield);
        return false;
    }
    const u64 progress = total_progress(pe);
    if (progress != stall.progress) stall = {stall.since, now, 0, progress};
    if (++stall.calm_passes > kCalmPasses && now - stall.calm_since > kCalmNanoseconds) {
        publish(pe->peers[pe->rank].stalled_at, progress);
        __threadfence_system();
        if (is_everyone_stalled(pe, progress)) return true;
    }
    host(pe->sleep, kNapMicroseconds);
    return false;
}

INLINE void note_waiter(Block *block, u32 index) {
    Thread *thread = thread_of(block, index);
    thread->site = site_of(block, index);
    const u32 status = block->status[index] == PARKED ? SYNC : block->status[index];
    Waiter *waiter = block->pe->waiters, *end = waiter + WAITERS;
    while (waiter < end && waiter->count &&
           (waiter->thread.site != thread->site || waiter->status != status ||
            waiter->step != block->grid->step))
        ++waiter;
    if (waiter == end || waiter->count++) return;
    if (CHECKED) own(block, thread, index);
    waiter->step = block->grid->step;
    waiter->status = status;
    waiter->thread = *thread;
    waiter->thread.index = index;
    for (int axis = 0; axis < 3; ++axis) waiter->block[axis] = block->index[axis];
    waiter->has_seen = false;
    if (status != POLL || thread->request == MEETING || thread->request == IN_CLUSTER) return;
    const Region region = region_of(block, thread, thread->a);
    const u64 offset = thread->a - region.base, size = (u8)thread->c;
    waiter->has_seen = size && size <= 8 && offset < region.size && size <= region.size - offset;
    if (waiter->has_seen) waiter->seen = load_bits(region.host + offset, size);
}

OUTLINE void note_waiters(Pe *pe) {
    for (Waiter &waiter : pe->waiters) waiter.count = 0;
    FOR_EACH_LIVE_GRID (grid, pe)
        for (Block *block = grid->suspends ? grid->resident : nullptr; block; block = block->next)
#pragma unroll 1
            for (u32 index = 0; index < grid->threads; ++index)
                if (block->status[index] > DONE && block->status[index] != STOP)
                    note_waiter(block, index);
}

INLINE void end(Pe *pe, Outcome outcome) {
    Peer &self = pe->peers[pe->rank];
    if (outcome != FINISHED) note_waiters(pe);
    if (outcome != DEADLOCKED) publish(self.progress, self.progress + 1);
    publish(self.has_faulted, pe->fault.problem != NONE && pe->fault.problem != CANCELLED);
    __threadfence_system();
    publish(self.has_ended, true);
}

NATIVE(Outcome, run)(Block *, Thread *, Pe *pe) {
    Peer &self = pe->peers[pe->rank];
    Stall stall{};
    Outcome outcome;
    submit(pe);
    for (u32 passes = 1; (outcome = pass(pe)) == RUNNING; ++passes) {
        if (fresh(pe->is_asked_for_waiters)) {
            note_waiters(pe);
            publish(pe->is_asked_for_waiters, false);
        }
        if (pe->has_progressed) {
            pe->has_progressed = false;
            publish(self.progress, self.progress + 1);
            stall = {};
            if (passes % 64 == 0)
                host(pe->yield);  // a loop that counts its turns may be waiting too
        } else if (idle(pe, stall)) {
            outcome = DEADLOCKED;
            break;
        }
    }
    end(pe, outcome);
    return outcome;
}
