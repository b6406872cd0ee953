// Calls and instructions that several threads or PEs must make alike.
#pragma once
#include "findings.cuh"

// The values are what the two asked for. Nothing sensible can follow, so the check ends.
OUTLINE void stop_at_mismatch(Problem problem, Party other, Cause cause = UNORDERED, u64 ours = 0,
                              u64 theirs = 0) {
    Finding &finding = checker()->mismatch;
    finding.problem = problem;
    finding.cause = cause;
    finding.party = party();
    finding.other = other;
    finding.values[0] = ours;
    finding.values[1] = theirs;
    fail(problem);
}

// The group has met. If every caller finds its neighbour in the same call, all of them are.
OUTLINE void check_group_call(bool is_warp) {
    Block *block = nvlab_block();
    const u32 index = nvlab_thread()->index, first = is_warp ? index / 32 * 32 : 0;
    const u32 end = is_warp ? min(first + 32, block->grid->threads) : block->grid->threads;
    const u32 next = index + 1 == end ? first : index + 1;
    const Thread *neighbour = own(block, thread_of(block, next), next);
    if (neighbour->call == self()->call) return;
    if (!neighbour->call) stop_at_mismatch(NOT_CALLED, {key_of(block, next), 0});
    const u64 ours = self()->call_bytes, theirs = neighbour->call_bytes;
    stop_at_mismatch(CALLED_UNLIKE, {key_of(block, next), neighbour->site},
                     ours != theirs && ours && theirs ? SIZES_DIFFER : UNORDERED, ours, theirs);
}

INLINE CollectiveHistory &history_of(int rank, int team) {
    return checker()->histories[rank * TEAMS + team];
}

OUTLINE void check_collective_begins(int team, CollectiveCall call) {
    CollectiveHistory &history = history_of(this_pe()->rank, team);
    const Party last = history.calls[history.count % 2].caller;
    if (history.count &&
        (!history.ended_at || !now().follows({last.key, history.ended_at}, HAPPENED)))
        stop_at_mismatch(TWO_AT_ONCE, last);
    history.ended_at = 0;
    call.caller = party();
    history.calls[++history.count % 2] = call;
}

// All members have begun.
OUTLINE void check_collective_agrees(int team) {
    const Members &members = this_pe()->teams[team];
    const u64 turn = history_of(this_pe()->rank, team).count % 2;
    const CollectiveCall &ours = history_of(this_pe()->rank, team).calls[turn];
#pragma unroll 1
    for (int n = 0, rank = members.first; n < members.size; ++n, rank += members.stride) {
        const CollectiveCall &theirs = history_of(rank, team).calls[turn];
        if (theirs.operation != ours.operation) stop_at_mismatch(PES_DISAGREE, theirs.caller);
        if (theirs.count != ours.count)
            stop_at_mismatch(PES_DISAGREE, theirs.caller, COUNTS_DIFFER, ours.count, theirs.count);
        if (theirs.root != ours.root)
            stop_at_mismatch(PES_DISAGREE, theirs.caller, ROOTS_DIFFER, ours.root, theirs.root);
        if (theirs.dest != ours.dest)
            stop_at_mismatch(PES_DISAGREE, theirs.caller, DESTINATIONS_DIFFER, ours.dest,
                             theirs.dest);
    }
}

INLINE void check_collective_ends(int team) {
    history_of(this_pe()->rank, team).ended_at = nvlab_block()->now;
}

// The scheduler calls these, so they take their block.

OUTLINE void note_lanes(Problem problem, const Block *block, u32 index, u32 other, u64 value) {
    Finding finding{};
    finding.problem = problem;
    finding.party = {key_of(block, index), site_of(block, index)};
    if (other != index) finding.other = {key_of(block, other), site_of(block, other)};
    finding.values[0] = value;
    finding.values[1] = thread_of(block, index)->mask;
    note(finding);
}

// All of a warp's threads that have not ended must be at the same __syncthreads().
OUTLINE void check_convergence(Block *block, u32 first, u32 end) {
    constexpr u32 kNone = ~0u;
    u32 leader = kNone;
    u64 unlike = 0;
    const u64 *pairs = (const u64 *)(block->resume + first),
              alike = block->resume[first] * 0x100000001ull;
#pragma unroll 4
    for (u32 pair = 0; pair < (end - first + 1) / 2; ++pair) unlike |= pairs[pair] ^ alike;
    if (!unlike && alike >> 48) return;  // as is usual, all are at one of the kernel's own
#pragma unroll 1
    for (u32 index = first; index < end; ++index) {
        if (index % 32 == 0) leader = kNone;
        if (block->status[index] != SYNC) continue;
        if (leader == kNone) leader = index;
        const u32 resume = block->resume[index];
        if (resume == block->resume[leader] &&
            (resume >> 16 || site_of(block, index) == site_of(block, leader)))
            continue;
        // NVSHMEM's block calls have a check of their own.
        const auto is_in_call = [&](u32 lane) {
            return own(block, thread_of(block, lane), lane)->call;
        };
        if (!is_in_call(index) && !is_in_call(leader))
            note_lanes(DIVERGENT_BARRIER, block, index, leader, 0);
    }
}
