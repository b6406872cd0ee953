// A checked launch: one process gives every PE its turns, in an order that the seed decides.
#pragma once
#include "../stalls.cuh"

// True if a PE has faulted or been cancelled.
INLINE bool give_turns(Checker *state, bool &has_progressed, bool &is_over) {
    Pe **pes = (Pe **)state->pes;
    const int count = pes[0]->pes;
    is_over = true;
#pragma unroll 1
    for (int n = 0; n < count; ++n) {
        state->random = state->random * 6364136223846793005ull + 1442695040888963407ull;
        const int chosen = n + (state->random >> 33) % (count - n);
        Pe *pe = pes[chosen];
        pes[chosen] = pes[n];
        pes[n] = pe;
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

// The block stands in for a real one while the scheduler itself runs.
NATIVE(void, run_checked)(Block *block, Thread *) {
    Checker *state = block->pe->checker;
    Pe **pes = (Pe **)state->pes;
    Outcome ending = STOPPED;
#pragma unroll 1
    for (int n = 0; n < block->pe->pes; ++n) submit(pes[n]);
    bool has_progressed = false, is_over = false;
    for (u64 calm_passes = 0, calm_since = 0;
         !give_turns(state, has_progressed, is_over) && !is_over;) {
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
            ending = DEADLOCKED;
            break;
        }
    }
#pragma unroll 1
    for (int n = 0; n < block->pe->pes; ++n) {
        if (pes[n]->outcome == RUNNING) pes[n]->outcome = ending;
        end(pes[n], (Outcome)pes[n]->outcome);
    }
}
