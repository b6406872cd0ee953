// A checked launch: one process gives every PE its turns, in an order that the seed decides.
#pragma once
#include "../programs.cuh"
#include "late.cuh"

// True if a PE has faulted or been cancelled.
INLINE bool give_turns(Checker *state, Pe **order, bool &has_progressed, bool &is_over) {
    const int count = this_pe()->pes;
    is_over = true;
    ++state->passes;
    shuffle(order, count);
#pragma unroll 1
    for (int n = 0; n < count; ++n) {
        Pe *pe = order[n];
        if (pe->outcome != RUNNING) continue;
        pe->outcome = pass(pe);
        has_progressed |= pe->has_progressed;
        pe->has_progressed = false;
        is_over &= pe->outcome == FINISHED;
        if (pe->outcome == STOPPED) return true;
    }
    return false;
}

INLINE bool can_any_admit(Pe **pes) {
#pragma unroll 1
    for (int n = 0; n < pes[0]->pes; ++n)
        if (can_admit(pes[n])) return true;
    return false;
}

// True if anything was still in flight.
INLINE bool land_everything(Pe **pes) {
    bool has_landed = false;
#pragma unroll 1
    for (int n = 0; n < pes[0]->pes; ++n) {
        has_landed |= pes[n]->in_flight_count != 0;
        land_all(pes[n]);
    }
    return has_landed;
}

// The block stands in for a real one while the scheduler itself runs.
NATIVE(void, run_checked)(Block *block, Thread *) {
    Checker *state = block->pe->checker;
    Pe **pes = (Pe **)state->pes, **order = (Pe **)allocate(block->pe->pes * sizeof(Pe *));
    Outcome ending = STOPPED;
#pragma unroll 1
    for (int n = 0; n < block->pe->pes; ++n) submit(order[n] = pes[n]);
    bool has_progressed = false, is_over = false;
    for (u64 calm_passes = 0, calm_since = 0;
         !give_turns(state, order, has_progressed, is_over) && !is_over;) {
        if (state->used > state->limit) {
            block->pe->fault.problem = CHECKER_FULL;
            break;
        }
        if (has_progressed || can_any_admit(pes)) {
            has_progressed = calm_passes = 0;
        } else if (!calm_passes++) {
            calm_since = nanoseconds(block->pe);
        } else if (calm_passes > kCalmPasses &&
                   nanoseconds(block->pe) - calm_since > kCalmNanoseconds) {
            if ((has_progressed = land_everything(pes))) continue;
            ending = DEADLOCKED;
            break;
        }
    }
    if (is_over) land_everything(pes);
    native_end_streams(block, nullptr, pes, ending);
}

// A kernel's own atomic, volatile or scoped access has read a flag, or written one.

NATIVE(void, observes)(Block *, Thread *, const char *host, u64 address, u32 size, u32 access) {
    observe(host, address, size, access);
}

NATIVE(void, updated)(Block *, Thread *thread, const char *host, u64 address, u32 size, u32 access,
             u64 before) {
    const u64 after = load_bits(host, size);
    if (after != before) {
        const bool takes_lock =
            access & IS_POLL && !(access & ADDS) && !(access & ACQUIRES) && !before;
        if (takes_lock || !after) self()->lock_mark = takes_lock ? LOCK_MARK : 0;
    }
    land_before_access(owner_of(address));
    check_update(host, owner_of(address), access, now(), thread->site, before, after);
}
