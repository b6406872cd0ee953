// Collectives. The members meet, each does its share, and they meet again.
#pragma once
#include "teams.cuh"
#include "transfers.cuh"

INLINE u64 convene(Team team, CollectiveCall call) {
    if (CHECKED) check_collective_begins(team.id, call);
    const u64 meeting = meet(team);
    if (CHECKED) check_collective_agrees(team.id);
    return meeting;
}

ENTRY(int, barrier)(Variant variant, int id) {
    as_group(variant, 0, [&] {
        if (variant.has(F_BARRIER)) quiet();
        const Team team = team_of(id);
        learn_from_all(team, convene(team, {}));
        if (CHECKED) check_collective_ends(id);
    });
    return 0;
}

ENTRY(void, barrier_all)(Variant variant) { call_barrier(variant, NVSHMEM_TEAM_WORLD); }

enum Family { BROADCAST = 1, EXCHANGE, REDUCE, REDUCE_SCATTER };

INLINE CollectiveCall call_of(Variant variant, Family family, u64 dest, u64 count, int root = 0) {
    constexpr u64 kScope = 0xff0000;
    return {(variant.bits & ((1ull << 24 << F_POLLS) - 1) & ~kScope) | family << 16, dest, count,
            (u64)root};
}

// For a write that NVSHMEM's manual allows at this moment, and no reduction makes so soon.
OUTLINE void check_destination(Team team, u64 meeting, u64 dest, u64 nbytes) {
    const int own = this_pe()->rank;
    const Region region = region_of(nvlab_block(), nvlab_thread(), dest);
    if (dest - region.base > region.size || nbytes > region.size - (dest - region.base)) return;
#pragma unroll 1
    for (int rank = 0; rank < team.size; ++rank) {
        const Entry *entry = entry_to_meeting(team.pe(rank), team.id, meeting);
        if (team.pe(rank) != own)
            check_is_ready_for({entry->moment, region.host + (dest - region.base), dest, nbytes,
                                WRITES | IS_COLLECTIVE, entry->site, own},
                               BUSY_DESTINATION);
    }
}

// A reduction reads and writes the other members' memory, once all have entered.
template <class Share>
INLINE int reduce_together(Variant variant, int id, CollectiveCall call, u64 source, Share share) {
    as_group(variant, variant.bytes(call.count), [&] {
        const Team team = team_of(id);
        const u64 meeting = convene(team, call);
        if (CHECKED && call.dest != source)
            check_destination(team, meeting, call.dest, variant.bytes(call.count));
        if (CHECKED)
            learn_from_all(team, meet(team));  // so that none writes before all have looked
        share(team, team.rank_of(this_pe()->rank));
        learn_from_all(team, meet(team));
        if (CHECKED) check_collective_ends(id);
    });
    return 0;
}

// On a GPU, a member writes to the others as soon as it enters. So the checker takes this for a
// write that the sender made then, though here it is fetched once all have entered.
OUTLINE void receive(u64 dest, u64 source, u64 nbytes, u32 alignment, const Entry *entry,
                     int sender) {
    if (!nbytes) return;
    const int rank = this_pe()->rank;
    char *to = there(dest, nbytes, alignment, WRITES | IS_UNSEEN, rank);
    const Region region = region_of(nvlab_block(), nvlab_thread(), dest);
    if (CHECKED && to == region.host + (dest - region.base) && (sender != rank || dest != source))
        check_touch({entry->moment, to, dest, nbytes, WRITES | IS_COLLECTIVE, entry->site, rank,
                     region.may_be_unwritten != 0});
    if (CHECKED) learn(entry->brought);
    copy(to, there(source, nbytes, alignment, READS | IS_UNSEEN, sender), nbytes);
}

// `sent` is how many bytes of its source this member gives.
template <class Share>
INLINE int send_together(Variant variant, int id, CollectiveCall call, u64 source, u64 sent,
                         Share share) {
    as_group(variant, variant.bytes(call.count), [&] {
        const Team team = team_of(id);
        if (CHECKED && sent) there(source, sent, variant.size(), READS, this_pe()->rank);
        const u64 meeting = convene(team, call);
        share(team, [&](int rank, u64 to, u64 from) {
            const Entry *entry = CHECKED ? entry_to_meeting(team.pe(rank), id, meeting) : nullptr;
            receive(to, from, variant.bytes(call.count), variant.size(), entry, team.pe(rank));
        });
        meet(team);
        if (CHECKED) check_collective_ends(id);
    });
    return 0;
}

ENTRY(int, broadcast)(Variant variant, int id, u64 dest, u64 source, u64 count, int root) {
    const u64 sent = team_of(id).rank_of(this_pe()->rank) == root ? variant.bytes(count) : 0;
    const CollectiveCall call = call_of(variant, BROADCAST, dest, count, root);
    return send_together(variant, id, call, source, sent, [&](Team team, auto receive_from) {
        if ((u32)root >= (u32)team.size) fail(INVALID_PE, root);
        receive_from(root, dest, source);
    });
}

ENTRY(int, exchange)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    const u64 nbytes = variant.bytes(count), parts = variant.has(F_ALLTOALL) ? team_of(id).size : 1;
    const CollectiveCall call = call_of(variant, EXCHANGE, dest, count);
    return send_together(variant, id, call, source, min(nbytes, 1ull << 56) * parts,
                         [&](Team team, auto receive_from) {
                             const u64 ours = variant.has(F_ALLTOALL)
                                                  ? team.rank_of(this_pe()->rank) * nbytes
                                                  : 0;
#pragma unroll 1
                             for (int rank = 0; rank < team.size; ++rank)
                                 receive_from(rank, dest + rank * nbytes, source + ours);
                         });
}

OUTLINE u64 combine(Variant variant, u64 a, u64 b) {
    if (variant.kind() == 'f' || variant.kind() == 'E') {
        const double x = to_double(variant, a), y = to_double(variant, b);
        if (variant.has(F_SUM) || variant.has(F_PROD))
            return from_double(variant, variant.has(F_SUM) ? x + y : x * y);
        return (variant.has(F_MAX) ? x > y : x < y) ? a : b;
    }
    if (variant.has(F_SUM) || variant.has(F_PROD)) return variant.has(F_SUM) ? a + b : a * b;
    if (variant.has(F_MAX) || variant.has(F_MIN))
        return (variant.ordered(a) > variant.ordered(b)) == variant.has(F_MAX) ? a : b;
    return updated(variant, a, b, 0);
}

// One element of every member's source, combined in the order of their ranks.
OUTLINE u64 reduced(Variant variant, Team team, u64 source) {
    const u32 size = variant.size();
    u64 total = 0;
#pragma unroll 1
    for (int rank = 0; rank < team.size; ++rank) {
        const u64 bits = load_bits(there(source, size, size, READS | IS_USED, team.pe(rank)), size);
        total = rank ? combine(variant, total, bits) : bits;
    }
    return total;
}

// Each member takes some of the elements and writes them to all, so `dest` may be `source`.
ENTRY(int, reduce)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    return reduce_together(
        variant, id, call_of(variant, REDUCE, dest, count), source, [&](Team team, int me) {
            const u32 size = variant.size();
#pragma unroll 1
            for (u64 i = me; i < count; i += team.size) {
                const u64 total = reduced(variant, team, source + i * size);
#pragma unroll 1
                for (int rank = 0; rank < team.size; ++rank)
                    store_bits(there(dest + i * size, size, size, WRITES, team.pe(rank)), size,
                               total);
            }
        });
}

ENTRY(int, reducescatter)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    return reduce_together(
        variant, id, call_of(variant, REDUCE_SCATTER, dest, count), source, [&](Team team, int me) {
            const u32 size = variant.size();
#pragma unroll 1
            for (u64 i = 0; i < count; ++i) {
                const u64 total = reduced(variant, team, source + (me * count + i) * size);
                store_bits(there(dest + i * size, size, size, WRITES, this_pe()->rank), size,
                           total);
            }
        });
}

// NVSHMEM reduces the first element, whatever the count. Of equal ones, the last is kept.
ENTRY(int, maxloc)(Variant variant, int id, u64 dest, u64 source, u64) {
    return reduce_together(
        variant, id, call_of(variant, REDUCE, dest, 1), source, [&](Team team, int me) {
            if (me) return;
            double2 best;
#pragma unroll 1
            for (int rank = 0; rank < team.size; ++rank) {
                const double2 pair = *(double2 *)there(source, 16, 16, READS, team.pe(rank));
                if (!rank || !(best.x > pair.x)) best = pair;
            }
#pragma unroll 1
            for (int rank = 0; rank < team.size; ++rank)
                *(double2 *)there(dest, 16, 16, WRITES, team.pe(rank)) = best;
        });
}
