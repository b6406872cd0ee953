// Waits and tests.
#pragma once
#include "variant.cuh"

INLINE const char *watch(Variant variant, u64 address, u32 reading) {
    note_poll(address, variant);
    return here(address, variant.size(), variant.size(), READS | IS_ATOMIC | reading);
}

// Leaves the value that it saw in the thread's `result`.
OUTLINE bool holds(Variant variant, u64 address, int comparison, u64 wanted) {
    Thread *thread = nvlab_thread();
    const char *host = watch(variant, address, IS_POLL | IS_USED | OBSERVES);
    thread->result = load_bits(host, variant.size());
    thread->mask = comparison;
    thread->b = wanted;
    if ((u32)comparison > NVSHMEM_CMP_GE) fail(INVALID_COMPARISON, comparison);
    const Condition condition{variant.size(), variant.kind() == 'i', comparison, wanted};
    if (!condition.holds(thread->result)) return false;
    __threadfence();
    if (CHECKED) check_wait_ends(host, address, condition);
    return true;
}

// The checker lets the other PEs get ahead first, to see what else could have ended the wait.
INLINE void let_others_go_first() {
#pragma unroll 1
    for (int turn = 0; CHECKED && turn < 3; ++turn) {
        nvlab_thread()->request = SLEEPING;
        nvlab_yield();
    }
}

INLINE void keep_waiting() {
    nvlab_thread()->request = WAITING;
    nvlab_yield();
}

ENTRY(u64, signal_fetch)(Variant variant, u64 address) {
    const char *host = watch(variant, address, variant.reading());
    if (CHECKED && variant.has(F_CONSULTED))
        observe(host, address, variant.size(), ACQUIRES | variant.reading());
    const u64 found = load_bits(host, variant.size());
    __threadfence();
    return found;
}

ENTRY(int, test)(Variant variant, u64 address, int comparison, u64 wanted) {
    return holds(variant, address, comparison, wanted);
}

ENTRY(u64, wait)(Variant variant, u64 address, int comparison, u64 wanted) {
    let_others_go_first();
    while (!holds(variant, address, comparison, wanted)) keep_waiting();
    return nvlab_thread()->result;
}

ENTRY(u64, signal_wait)(Variant variant, u64 address, int comparison, u64 wanted) {
    const u64 found = call_wait(variant, address, comparison, wanted);
    // A caller that uses the value may act on all of it.
    if (CHECKED && variant.has(F_CONSULTED))
        observe(watch(variant, address, IS_POLL | OBSERVES), address, variant.size(), ACQUIRES);
    return found;
}

// The arguments of an _all, _any or _some call. Only _some has `indices`.
struct Many {
    Variant variant;
    u64 variables, count, indices, status, wanted;
    int comparison;

    __device__ bool includes(u64 i) const {
        return !status || !*(int *)here(status + 4 * i, 4, 4, READS);
    }

    __device__ __noinline__ bool holds_at(u64 i) const {
        const u32 size = variant.size();
        const u64 value = variant.has(F_VECTOR)
                              ? load_bits(here(wanted + i * size, size, size, READS), size)
                              : wanted;
        return holds(variant, variables + i * size, comparison, value);
    }
};

INLINE Many many(Variant variant, u64 variables, u64 count, u64 a, u64 b, u64 c, u64 d) {
    if (variant.has(F_SOME)) return {variant, variables, count, a, b, d, (int)c};
    return {variant, variables, count, 0, a, c, (int)b};
}

// One look at each variable. `is_empty` tells whether the status array left any to look at.
OUTLINE u64 scan(const Many &set, bool &is_empty) {
    constexpr u64 kNotFound = ~0ull;
    // _any takes turns, so that one variable that always holds cannot starve the others.
    const u64 first = set.variant.has(F_ANY) && set.count ? this_pe()->turn % set.count : 0;
    u64 found = 0;
    is_empty = true;
#pragma unroll 1
    for (u64 step = 0; step < set.count; ++step) {
        const u64 i = (first + step) % set.count;
        if (!set.includes(i)) continue;
        is_empty = false;
        if (!set.holds_at(i)) {
            if (set.variant.has(F_ALL)) return false;
        } else if (set.variant.has(F_ANY)) {
            this_pe()->turn = i + 1;
            return i;
        } else if (set.variant.has(F_SOME)) {
            store_bits(here(set.indices + 8 * found++, 8, 8, WRITES), 8, i);
        }
    }
    return set.variant.has(F_ALL) ? true : set.variant.has(F_ANY) ? kNotFound : found;
}

ENTRY(u64, test_many)(Variant variant, u64 variables, u64 count, u64 a, u64 b, u64 c, u64 d) {
    bool is_empty;
    return scan(many(variant, variables, count, a, b, c, d), is_empty);
}

ENTRY(u64, wait_many)(Variant variant, u64 variables, u64 count, u64 a, u64 b, u64 c, u64 d) {
    const Many set = many(variant, variables, count, a, b, c, d);
    let_others_go_first();
    if (variant.has(F_ALL)) {  // each in turn, since one may hold for a while and then no more
#pragma unroll 1
        for (u64 i = 0; i < count; ++i)
            while (set.includes(i) && !set.holds_at(i)) keep_waiting();
        return 0;
    }
    for (bool is_empty;; keep_waiting()) {
        const u64 result = scan(set, is_empty);
        if (is_empty || result != (variant.has(F_ANY) ? ~0ull : 0)) return result;
    }
}
