// A whole program's PEs. One process runs them all, while Python adds to their streams.
#pragma once
#include "stalls.cuh"

constexpr u64 kSliceNanoseconds = 5000000;

// Gives the PEs turns until Python has something to do. The block stands in for a real one.
//
// It returns FINISHED if no stream has work left, STOPPED if a PE has faulted, and DEADLOCKED if
// nothing has moved for a while, though a host may yet change that.
NATIVE(Outcome, run_streams)(Block *block, Thread *, Pe **order) {
    const int count = block->pe->pes;
    const u64 start = nanoseconds(block->pe);
    for (u64 calm_passes = 0; calm_passes <= kCalmPasses; ++calm_passes) {
        bool has_work = false, has_news = false;
        if (CHECKED) shuffle(order, count);
#pragma unroll 1
        for (Pe **each = order; each < order + count; ++each) {
            Pe *pe = *each;
            if (pe->outcome == STOPPED) continue;
            if ((pe->outcome = pass(pe)) == STOPPED) return STOPPED;
            if (pe->has_progressed || can_admit(pe)) calm_passes = 0;
            has_work |= pe->outcome == RUNNING;
            has_news |= pe->has_news_for_host;
            pe->has_progressed = pe->has_news_for_host = false;
        }
        if (!has_work) return FINISHED;
        if (has_news || (CHECKED && checker()->used > checker()->limit)) return RUNNING;
        if (!calm_passes && nanoseconds(block->pe) - start > kSliceNanoseconds) return RUNNING;
    }
    return DEADLOCKED;
}

// Readies the records for a report. `ending` is the outcome of each PE that still has work.
NATIVE(void, end_streams)(Block *block, Thread *, Pe **pes, Outcome ending) {
    if (CHECKED) settle_tentative_findings();
#pragma unroll 1
    for (Pe **each = pes; each < pes + block->pe->pes; ++each) {
        if ((*each)->outcome == RUNNING) (*each)->outcome = ending;
        end(*each, (Outcome)(*each)->outcome);
    }
}
