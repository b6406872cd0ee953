// What NVSHMEM's atomics do to a word.
#pragma once
#include "variant.cuh"

INLINE u64 updated(Variant variant, u64 old, u64 first, u64 second) {
    if (variant.has(F_COMPARE)) return old == low_bytes(first, variant.size()) ? second : old;
    if (variant.has(F_SET) || variant.has(F_SWAP)) return first;
    if (variant.has(F_INC)) return old + 1;
    if (variant.has(F_ADD)) return old + first;
    if (variant.has(F_AND)) return old & first;
    if (variant.has(F_OR)) return old | first;
    return variant.has(F_XOR) ? old ^ first : old;
}

OUTLINE u64 apply_atomic(Variant variant, char *place, u64 first, u64 second) {
    const u32 size = variant.size();
    while (true) {
        const u64 old = load_bits(place, size);
        const u64 next = low_bytes(updated(variant, old, first, second), size);
        if (next == old) return old;
        this_pe()->has_progressed = true;
        const u64 found = size == 4 ? atomicCAS_system((u32 *)place, (u32)old, (u32)next)
                                    : atomicCAS_system((u64 *)place, old, next);
        if (found == old) return old;
    }
}

INLINE u32 access_of(Variant variant) {
    const bool fetches = variant.has(F_FETCH) || variant.has(F_SWAP);
    const bool overwrites = variant.has(F_SET) || (variant.has(F_SWAP) && !variant.has(F_COMPARE));
    u32 access = IS_ATOMIC | IS_REMOTE | variant.reading() | (variant.size() == 8 ? IS_WIDE : 0);
    access |= fetches ? READS | ACQUIRES : IS_PUT;
    access |= variant.only_fetches() ? 0 : WRITES;
    access |= variant.has(F_SET) ? OVERWRITES : 0;
    access |= variant.has(F_ADD) || variant.has(F_INC) ? ADDS : 0;
    return overwrites || variant.only_fetches() ? access : access | IS_USED;
}
