// Questions about PEs and teams, and the meeting that every collective is built from.
#pragma once
#include "variant.cuh"

struct Team {
    int id, first, stride, size;

    __device__ __forceinline__ int pe(int rank) const { return first + rank * stride; }

    __device__ __forceinline__ int rank_of(int pe) const {
        const int distance = pe - first;
        return distance >= 0 && distance % stride == 0 && distance / stride < size
                   ? distance / stride
                   : -1;
    }
};

INLINE Team team_of(int id) {
    if ((u32)id >= TEAMS || !this_pe()->teams[id].size) fail(INVALID_TEAM, id);
    const Members &members = this_pe()->teams[id];
    return {id, members.first, members.stride, members.size};
}

ENTRY(int, team_my_pe)(Variant, int id) {
    return id == NVSHMEM_TEAM_INVALID ? -1 : team_of(id).rank_of(this_pe()->rank);
}

ENTRY(int, team_n_pes)(Variant, int id) { return id == NVSHMEM_TEAM_INVALID ? -1 : team_of(id).size; }

ENTRY(int, team_translate_pe)(Variant, int from_id, int rank, int to_id) {
    if (from_id == NVSHMEM_TEAM_INVALID || to_id == NVSHMEM_TEAM_INVALID) return -1;
    const Team from = team_of(from_id), to = team_of(to_id);
    return (u32)rank < (u32)from.size ? to.rank_of(from.pe(rank)) : -1;
}

ENTRY(u64, ptr)(Variant, u64 address, int pe) {
    require_pe(pe);
    if (!region_of(nvlab_block(), nvlab_thread(), address).is_symmetric) return 0;
    return pe == this_pe()->rank ? address : address | (u64)(pe + 1) << PEER_SHIFT;
}

// Null unless the pool asked for multicast, as on GPUs without an NVSwitch.
ENTRY(u64, mc_ptr)(Variant, int team, u64 address) {
    if (!nvlab_block()->grid->has_multicast || team == NVSHMEM_TEAM_INVALID || !team_of(team).size)
        return 0;
    if (!region_of(nvlab_block(), nvlab_thread(), address).is_symmetric) return 0;
    return address | (u64)(FIRST_MULTICAST + team) << PEER_SHIFT;
}

INLINE void store_int(u64 address, int value) { store_bits(here(address, 4, 4, WRITES), 4, value); }

ENTRY(void, info_get_version)(Variant, u64 major, u64 minor) {
    store_int(major, NVSHMEM_MAJOR_VERSION);
    store_int(minor, NVSHMEM_MINOR_VERSION);
}

ENTRY(void, vendor_get_version_info)(Variant, u64 major, u64 minor, u64 patch) {
    store_int(major, this_pe()->version[0]);
    store_int(minor, this_pe()->version[1]);
    store_int(patch, this_pe()->version[2]);
}

ENTRY(void, info_get_name)(Variant, u64 name) {
    const char *text = this_pe()->name;
    u64 length = 0;
    while (text[length++]) {}
    copy(here(name, length, 1, WRITES), text, length);
}

// Returns once every member has made as many such calls on the team as we have. To the checker it
// orders nothing by itself: the caller learns from those members that a GPU would have waited for.
OUTLINE u64 meet(Team team) {
    Pe *pe = this_pe();
    u64 &own = pe->peers[pe->rank].meetings[team.id];
    const u64 number = own + 1;
    if (CHECKED) check_joining(team.id, number);
    __threadfence_system();
    publish(own, number);
    pe->has_progressed = true;
#pragma unroll 1
    for (int rank = team.first; rank < team.pe(team.size); rank += team.stride) {
        while (fresh(pe->peers[rank].meetings[team.id]) < number) {
            Thread *thread = nvlab_thread();
            thread->request = MEETING;
            thread->a = team.id;
            thread->b = number;
            nvlab_yield();
        }
    }
    __threadfence_system();
    return number;
}

OUTLINE void learn_from_all(Team team, u64 meeting) {
#pragma unroll 1
    for (int rank = 0; CHECKED && rank < team.size; ++rank)
        learn(entry_to_meeting(team.pe(rank), team.id, meeting)->brought);
}
