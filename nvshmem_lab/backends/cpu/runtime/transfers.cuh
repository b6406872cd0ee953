// Puts, gets, signals and atomics. Each is complete when it returns, which NVSHMEM allows.
#pragma once
#include "variant.cuh"

ENTRY(void, fence)(Variant) { __threadfence_system(); }
ENTRY(void, quiet)(Variant) { __threadfence_system(); }

ENTRY(void, p)(Variant variant, u64 dest, u64 value, int pe) {
    store_bits(there(dest, variant.size(), variant.size(), WRITES, pe), variant.size(), value);
}

ENTRY(u64, g)(Variant variant, u64 source, int pe) {
    note_poll(source, {});
    return load_bits(there(source, variant.size(), variant.size(), READS, pe), variant.size());
}

OUTLINE void put(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe) {
    if (!nbytes) return require_pe(pe);
    char *to = there(dest, nbytes, alignment, WRITES, pe);
    copy(to, here(source, nbytes, alignment, READS), nbytes);
}

OUTLINE void get(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe) {
    if (!nbytes) return require_pe(pe);
    const char *from = there(source, nbytes, alignment, READS, pe);
    copy(here(dest, nbytes, alignment, WRITES), from, nbytes);
}

ENTRY(void, put)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, [&] { put(dest, source, nbytes, 1, pe); });
}

ENTRY(void, get)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, [&] { get(dest, source, nbytes, 1, pe); });
}

template <auto move>
INLINE void strided(Variant variant, u64 dest, u64 source, u64 dst, u64 sst, u64 count, int pe) {
    as_group(variant, [&] {
        const u32 size = variant.size();
#pragma unroll 1
        for (u64 i = 0; i < count; ++i) move(dest + i * dst * size, source + i * sst * size, size, size, pe);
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
    const bool only_reads = variant.bits >> 24 == 1 << F_FETCH;
    char *place = there(target, size, size, IS_ATOMIC | READS | (only_reads ? 0 : WRITES), pe);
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
    const bool is_unary = variant.has(F_INC) || variant.bits >> 24 == 1 << F_FETCH;
    note_poll(target, {});
    return update(variant, target, first, second, variant.has(F_COMPARE) ? third : is_unary ? first : second);
}

INLINE Variant signal_variant(int operation) {
    if (operation != NVSHMEM_SIGNAL_SET && operation != NVSHMEM_SIGNAL_ADD) fail(INVALID_SIGNAL, operation);
    return {1ull << 24 << (operation == NVSHMEM_SIGNAL_SET ? F_SET : F_ADD) | 'u' << 8 | 8};
}

ENTRY(void, signal_op)(Variant, u64 address, u64 signal, int operation, int pe) {
    update(signal_variant(operation), address, signal, 0, pe);
}

ENTRY(void, put_signal)(Variant variant, u64 dest, u64 source, u64 nbytes, u64 address, u64 signal, int operation, int pe) {
    as_group(variant, [&] {
        const Variant signalling = signal_variant(operation);
        put(dest, source, nbytes, 1, pe);
        __threadfence_system();
        update(signalling, address, signal, 0, pe);
    });
}
