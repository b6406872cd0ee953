// Puts, gets, signals and atomics. Each is complete when it returns, which NVSHMEM allows.
#pragma once
#include "variant.cuh"

ENTRY(void, fence)(Variant) {
    if (CHECKED) check_fence(FENCED);
    __threadfence_system();
}

ENTRY(void, quiet)(Variant) {
    if (CHECKED) check_fence(COMPLETE);
    __threadfence_system();
}

// A put of one scalar may be what another PE is waiting for.
INLINE void check_small_put(const char *to, u64 dest, u32 size, u64 bits, int pe) {
    check_update(to, dest, pe, IS_PUT, load_bits(to, size), low_bytes(bits, size), false);
}

ENTRY(void, p)(Variant variant, u64 dest, u64 value, int pe) {
    as_one_call([&] {
        char *to = there(dest, variant.size(), variant.size(), WRITES | IS_PUT, pe);
        if (CHECKED) check_small_put(to, dest, variant.size(), value, pe);
        store_bits(to, variant.size(), value);
    });
}

ENTRY(u64, g)(Variant variant, u64 source, int pe) {
    note_poll(source, {});
    const char *from = there(source, variant.size(), variant.size(),
                             READS | (variant.has(F_POLLS) ? IS_ATOMIC : 0), pe);
    if (CHECKED && variant.has(F_POLLS)) check_observation(from, source, pe);
    return load_bits(from, variant.size());
}

INLINE char *local_operand(u64 address, u64 nbytes, u32 alignment, u32 access) {
    if (CHECKED && !region_of(nvlab_block(), nvlab_thread(), address).is_symmetric)
        caution(LOCAL_OPERAND);
    return here(address, nbytes, alignment, access);
}

// `manner` is IS_NONBLOCKING or 0.
OUTLINE void put(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe, u32 manner) {
    if (!nbytes) return require_pe(pe);
    char *to = there(dest, nbytes, alignment, WRITES | IS_PUT, pe);
    const char *from = local_operand(source, nbytes, alignment, READS | manner);
    if (CHECKED && (nbytes == 2 || nbytes == 4 || nbytes == 8) && (dest | source) % nbytes == 0)
        check_small_put(to, dest, nbytes, load_bits(from, nbytes), pe);
    copy(to, from, nbytes);
}

OUTLINE void get(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe, u32 manner) {
    if (!nbytes) return require_pe(pe);
    const char *from = there(source, nbytes, alignment, READS | manner, pe);
    copy(local_operand(dest, nbytes, alignment, WRITES | manner), from, nbytes);
}

INLINE u32 manner_of(Variant variant) { return variant.has(F_NBI) ? IS_NONBLOCKING : 0; }

ENTRY(void, put)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, [&] { put(dest, source, nbytes, 1, pe, manner_of(variant)); });
}

ENTRY(void, get)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, [&] { get(dest, source, nbytes, 1, pe, manner_of(variant)); });
}

template <auto move>
INLINE void strided(Variant variant, u64 dest, u64 source, u64 dst, u64 sst, u64 count, int pe) {
    as_group(variant, [&] {
        const u32 size = variant.size();
        if (CHECKED) caution(STRIDED);
#pragma unroll 1
        for (u64 i = 0; i < count; ++i)
            move(dest + i * dst * size, source + i * sst * size, size, size, pe, 0);
    });
}

ENTRY(void, iput)(Variant variant, u64 dest, u64 source, u64 dst, u64 sst, u64 count, int pe) {
    strided<put>(variant, dest, source, dst, sst, count, pe);
}

ENTRY(void, iget)(Variant variant, u64 dest, u64 source, u64 dst, u64 sst, u64 count, int pe) {
    strided<get>(variant, dest, source, dst, sst, count, pe);
}

INLINE u64 updated(Variant variant, u64 old, u64 first, u64 second) {
    if (variant.has(F_COMPARE)) return old == low_bytes(first, variant.size()) ? second : old;
    if (variant.has(F_SET) || variant.has(F_SWAP)) return first;
    if (variant.has(F_INC)) return old + 1;
    if (variant.has(F_ADD)) return old + first;
    if (variant.has(F_AND)) return old & first;
    if (variant.has(F_OR)) return old | first;
    return variant.has(F_XOR) ? old ^ first : old;
}

OUTLINE u64 update(Variant variant, u64 target, u64 first, u64 second, int pe) {
    const u32 size = variant.size();
    const bool only_reads = variant.only_fetches();
    const bool fetches = variant.has(F_FETCH) || variant.has(F_SWAP);
    const u32 access = IS_ATOMIC | (fetches ? READS : IS_PUT) | (only_reads ? 0 : WRITES);
    char *place = there(target, size, size, access, pe);
    if (CHECKED) {
        const u64 old = load_bits(place, size),
                  next = low_bytes(updated(variant, old, first, second), size);
        // Drawing a ticket from a counter is no reason to trust its other users, unless one waits
        // on it.
        const bool adds = variant.has(F_ADD) || variant.has(F_INC);
        if (fetches) check_observation(place, target, pe, !adds || variant.has(F_POLLS));
        if (next != old || !fetches) check_update(place, target, pe, access, old, next, adds);
    }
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

// The PE is the last argument, after none, one or two operands.
ENTRY(u64, atomic)(Variant variant, u64 target, u64 first, u64 second, u64 third) {
    const bool is_unary = variant.has(F_INC) || variant.only_fetches();
    note_poll(target, {});
    u64 old;
    as_one_call([&] {
        old = update(variant, target, first, second,
                     variant.has(F_COMPARE) ? third
                     : is_unary             ? first
                                            : second);
    });
    return old;
}

INLINE Variant signal_variant(int operation) {
    if (operation != NVSHMEM_SIGNAL_SET && operation != NVSHMEM_SIGNAL_ADD)
        fail(INVALID_SIGNAL, operation);
    return {1ull << 24 << (operation == NVSHMEM_SIGNAL_SET ? F_SET : F_ADD) | 'u' << 8 | 8};
}

ENTRY(void, signal_op)(Variant, u64 address, u64 signal, int operation, int pe) {
    as_one_call([&] { update(signal_variant(operation), address, signal, 0, pe); });
}

ENTRY(void, put_signal)(Variant variant, u64 dest, u64 source, u64 nbytes, u64 address, u64 signal,
                int operation, int pe) {
    as_group(variant, [&] {
        const Variant signalling = signal_variant(operation);
        put(dest, source, nbytes, 1, pe, manner_of(variant));
        __threadfence_system();
        update(signalling, address, signal, 0, pe);
    });
}
