// Collectives. The members meet, each does its share, and they meet again.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "teams.cuh"
#include "transfers.cuh"

// `what` sums up the arguments on which the members must agree.
INLINE void convene(Team team, u64 what) {
    if (CHECKED) check_collective_begins(team.id, what);
    meet(team);
    if (CHECKED) check_collective_agrees(team.id);
}

ENTRY(int, barrier)(Variant variant, int id) {
    as_group(variant, [&] {
        if (CHECKED && variant.has(F_BARRIER)) check_fence(COMPLETE);
        convene(team_of(id), 0);
        if (CHECKED) check_collective_ends(id);
    });
    return 0;
}

ENTRY(void, barrier_all)(Variant variant) { call_barrier(variant, NVSHMEM_TEAM_WORLD); }

// `family` is a broadcast's root, and negative for the other collectives.
INLINE u64 digest(Variant variant, int family, u64 dest, u64 count) {
    constexpr u64 kMixer = 0x9e3779b97f4a7c15ull, kScope = 0xff0000;
    return (((variant.bits & ~kScope) * kMixer + family) * kMixer + dest) * kMixer + count;
}

template <class Share> INLINE int collectively(Variant variant, int id, u64 what, Share share) {
    as_group(variant, [&] {
        const Team team = team_of(id);
        convene(team, what);
        share(team, team.rank_of(this_pe()->rank));
        meet(team);
        if (CHECKED) check_collective_ends(id);
    });
    return 0;
}

// Another PE would write to it, so it has to be symmetric even though we fetch into it here.
INLINE void gather(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe) {
    if (nbytes) there(dest, nbytes, alignment, 0, this_pe()->rank);
    get(dest, source, nbytes, alignment, pe, 0);
}

ENTRY(int, broadcast)(Variant variant, int id, u64 dest, u64 source, u64 count, int root) {
    return collectively(variant, id, digest(variant, root, dest, count), [&](Team team, int) {
        if ((u32)root >= (u32)team.size) fail(INVALID_PE, root);
        gather(dest, source, variant.bytes(count), variant.size(), team.pe(root));
    });
}

ENTRY(int, exchange)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    return collectively(variant, id, digest(variant, -1, dest, count), [&](Team team, int me) {
        const u64 nbytes = variant.bytes(count), ours = variant.has(F_ALLTOALL) ? me * nbytes : 0;
#pragma unroll 1
        for (int rank = 0; rank < team.size; ++rank)
            gather(dest + rank * nbytes, source + ours, nbytes, variant.size(), team.pe(rank));
    });
}

INLINE double to_double(Variant variant, u64 bits) {
    if (variant.kind() == 'E') return __bfloat162float(__ushort_as_bfloat16(bits));
    if (variant.size() == 2) return __half2float(__ushort_as_half(bits));
    return variant.size() == 4 ? __uint_as_float(bits) : __longlong_as_double(bits);
}

INLINE u64 from_double(Variant variant, double value) {
    if (variant.kind() == 'E') return __bfloat16_as_ushort(__float2bfloat16(value));
    if (variant.size() == 2) return __half_as_ushort(__float2half(value));
    return variant.size() == 4 ? __float_as_uint(value) : __double_as_longlong(value);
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
        const u64 bits = load_bits(there(source, size, size, READS, team.pe(rank)), size);
        total = rank ? combine(variant, total, bits) : bits;
    }
    return total;
}

// Each member takes some of the elements and writes them to all, so `dest` may be `source`.
ENTRY(int, reduce)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    return collectively(variant, id, digest(variant, -2, dest, count), [&](Team team, int me) {
        const u32 size = variant.size();
#pragma unroll 1
        for (u64 i = me; i < count; i += team.size) {
            const u64 total = reduced(variant, team, source + i * size);
#pragma unroll 1
            for (int rank = 0; rank < team.size; ++rank)
                store_bits(there(dest + i * size, size, size, WRITES, team.pe(rank)), size, total);
        }
    });
}

ENTRY(int, reducescatter)(Variant variant, int id, u64 dest, u64 source, u64 count) {
    return collectively(variant, id, digest(variant, -3, dest, count), [&](Team team, int me) {
        const u32 size = variant.size();
#pragma unroll 1
        for (u64 i = 0; i < count; ++i) {
            const u64 total = reduced(variant, team, source + (me * count + i) * size);
            store_bits(there(dest + i * size, size, size, WRITES, this_pe()->rank), size, total);
        }
    });
}
