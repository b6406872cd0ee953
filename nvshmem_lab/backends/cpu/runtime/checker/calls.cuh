// Calls that several threads or PEs must make alike, and calls that only work between peers.
#pragma once
#include "../faults.cuh"
#include "knowledge.cuh"

OUTLINE void report_mismatch(Problem problem, Party other) {
    fault(problem).earlier = other;
    nvlab_stop();
}

// The group has met. If every caller finds its neighbour in the same call, all of them are.
OUTLINE void check_group_call(bool is_warp) {
    Block *block = nvlab_block();
    const u32 index = nvlab_thread()->index, first = is_warp ? index / 32 * 32 : 0;
    const u32 end = is_warp ? min(first + 32, block->grid->threads) : block->grid->threads;
    const u32 next = index + 1 == end ? first : index + 1;
    const Thread *neighbour = own(block, thread_of(block, next), next);
    if (neighbour->call == self()->call) return;
    const u32 site = neighbour->call ? neighbour->site : 0;
    report_mismatch(neighbour->call ? CALLED_UNLIKE : NOT_CALLED,
                    {(u32)block->pe->rank, block->number, next, site});
}

INLINE CollectiveHistory &history_of(int rank, int team) {
    return checker()->histories[rank * TEAMS + team];
}

INLINE Party party() {
    const Block *block = nvlab_block();
    return {(u32)block->pe->rank, block->number, nvlab_thread()->index, nvlab_thread()->site};
}

// `what` sums up the arguments on which the team's members must agree.
OUTLINE void check_collective_begins(int team, u64 what) {
    CollectiveHistory &history = history_of(this_pe()->rank, team);
    const Party last = history.callers[history.calls % 2];
    const Event ended{(u64)last.pe << kPeShift | (u64)last.block << kBlockShift | last.thread,
                      history.ended_at};
    if (history.calls && (!history.ended_at || !now().follows(ended, HAPPENED)))
        report_mismatch(TWO_AT_ONCE, last);
    history.ended_at = 0;
    history.callers[++history.calls % 2] = party();
    history.what[history.calls % 2] = what;
}

// All members have begun.
OUTLINE void check_collective_agrees(int team) {
    const Members &members = this_pe()->teams[team];
    const u64 turn = history_of(this_pe()->rank, team).calls % 2;
#pragma unroll 1
    for (int n = 0, rank = members.first; n < members.size; ++n, rank += members.stride)
        if (history_of(rank, team).what[turn] != history_of(this_pe()->rank, team).what[turn])
            report_mismatch(PES_DISAGREE, history_of(rank, team).callers[turn]);
}

INLINE void check_collective_ends(int team) {
    history_of(this_pe()->rank, team).ended_at = nvlab_block()->now;
}

OUTLINE void caution(Caution reason) {
    const u32 site = nvlab_thread()->site;
#pragma unroll 1
    for (u32 &entry : this_pe()->cautions) {
        if (!entry) entry = site << 8 | reason;
        if (entry >> 8 == site) return;
    }
}
