// The recorder on the CPU. Only a traced build calls it.
//
// What it writes is no progress and no access of the kernel's, so a trace neither hides a deadlock
// nor shows the checker a race.
#pragma once
#include "../../../compiler/nvshmem/include/recorder.cuh"
#include "teams.cuh"

struct Cpu {
    INLINE u64 now() { return nanoseconds(this_pe()); }
    INLINE u64 block() { return nvlab_block()->number - nvlab_block()->grid->first_block; }
    INLINE u32 thread() { return nvlab_thread()->index; }
    INLINE int team_size(int team) { return team_of(team).size; }
    INLINE int member(int team, int rank) { return team_of(team).pe(rank); }
};

INLINE recorder::Recorder<Cpu> own_recorder() {
    return {(recorder::Log *)nvlab_block()->grid->trace_log};
}

ENTRY(void, trace_begin)(u64) { own_recorder().begin(); }

ENTRY(u64, trace_clock)(u64) { return Cpu::now(); }

ENTRY(u64, trace_record)(u64, u32 site, u32 group, u64 start, u64 nbytes, int peer, int team,
                 u64 previous) {
    return own_recorder().record({site, group, start, nbytes, peer, team, previous});
}
