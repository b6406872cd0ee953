// Puts, gets, signals and atomics. Unless delivery is late, each is complete when it returns.
#pragma once
#include "atomics.cuh"
#include "checker/late.cuh"

template <class Work> INLINE void alone_or_as_group(Variant variant, Work work) {
    if (variant.scope() == THREAD_SCOPE) return work();
    as_group(variant, 0, work);
}

ENTRY(void, fence)(Variant variant) {
    alone_or_as_group(variant, [] {
        if (CHECKED) check_nvshmem_fence(FENCED);
        __threadfence_system();
    });
}

INLINE void quiet() {
    if (is_late()) land_for_quiet();
    if (CHECKED) check_nvshmem_fence(COMPLETE);
    __threadfence_system();
}

ENTRY(void, quiet)(Variant variant) {
    alone_or_as_group(variant, [] { quiet(); });
}

// It frees the sources of earlier puts. A late one has kept no copy of its source, so it lands.
ENTRY(void, flush)(Variant variant) {
    as_group(variant, 0, [] {
        if (!CHECKED) return;
        const Moment moment = now();
        land_those(this_pe(), [&](const Pending &each) {
            return each.access & IS_PUT && each.access & IS_NONBLOCKING &&
                   moment.follows(each.moment.event, HAPPENED);
        });
        Knowledge *known = spelled_out(moment);
        add(known, FLUSHED, about(known->of[HAPPENED], moment.event.key, KEY_PE_SHIFT));
        come_to_know(known);
    });
}

// `from` is the host's address. `manner` is IS_NONBLOCKING or 0.
OUTLINE void send(u64 dest, const char *from, u64 nbytes, u32 alignment, int pe, u32 manner) {
    char *to = there(dest, nbytes, alignment, WRITES | IS_PUT | IS_UNSEEN, pe);
    if (!CHECKED) return copy(to, from, nbytes);
    bool repeats = is_scalar(to, nbytes);
#pragma unroll 1
    for (u64 i = 0; repeats && i < nbytes; ++i) repeats = to[i] == from[i];
    to = there(dest, nbytes, alignment, WRITES | IS_PUT | (repeats ? REPEATS : 0), pe);
    if (is_late()) {
        postpone(to, from, nbytes, pe, IS_PUT | manner);
    } else {
        land_put(to, from, nbytes, pe, now(), nvlab_thread()->site);
    }
}

ENTRY(void, p)(Variant variant, u64 dest, u64 value, int pe) {
    const u32 size = variant.size();
    if (!CHECKED) return store_bits(there(dest, size, size, WRITES | IS_PUT, pe), size, value);
    nvlab_thread()->result = value;
    as_one_call([&] { send(dest, (const char *)&nvlab_thread()->result, size, size, pe, 0); });
}

ENTRY(u64, g)(Variant variant, u64 source, int pe) {
    note_poll(source, {});
    const u32 polling = variant.has(F_POLLS) ? IS_ATOMIC | ACQUIRES | variant.reading() : 0;
    const u32 access = READS | polling | (variant.reading() & IS_USED);
    const char *from = there(source, variant.size(), variant.size(), access, pe);
    land_before_access(pe);
    if (CHECKED && polling) observe(from, source, variant.size(), access);
    return load_bits(from, variant.size());
}

INLINE char *local_operand(u64 address, u64 nbytes, u32 alignment, u32 access) {
    char *host = here(address, nbytes, alignment, access);
    if (CHECKED && !region_of(nvlab_block(), nvlab_thread(), address).is_symmetric) {
        caution(LOCAL_OPERAND);
        if (access & IS_NONBLOCKING) watch_until_quiet(address, access);
    }
    return host;
}

OUTLINE void put(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe, u32 manner) {
    if (!nbytes) return require_pe(pe);
    there(dest, nbytes, alignment, WRITES | IS_PUT | IS_UNSEEN, pe);  // its faults come first
    send(dest, local_operand(source, nbytes, alignment, READS | manner), nbytes, alignment, pe,
         manner);
}

OUTLINE void get(u64 dest, u64 source, u64 nbytes, u32 alignment, int pe, u32 manner) {
    if (!nbytes) return require_pe(pe);
    const char *from = there(source, nbytes, alignment, READS | manner, pe);
    char *to = local_operand(dest, nbytes, alignment, WRITES | manner);
    if (is_late() && manner) return (void)postpone(to, from, nbytes, pe, manner);
    land_before_access(pe);
    copy(to, from, nbytes);
}

INLINE u32 manner_of(Variant variant) { return variant.has(F_NBI) ? IS_NONBLOCKING : 0; }

ENTRY(void, put)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, nbytes, [&] { put(dest, source, nbytes, 1, pe, manner_of(variant)); });
}

ENTRY(void, get)(Variant variant, u64 dest, u64 source, u64 nbytes, int pe) {
    as_group(variant, nbytes, [&] { get(dest, source, nbytes, 1, pe, manner_of(variant)); });
}

template <auto move>
INLINE void strided(Variant variant, u64 dest, u64 source, u64 dst, u64 sst, u64 count, int pe) {
    as_group(variant, variant.bytes(count), [&] {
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

OUTLINE u64 update(Variant variant, u64 target, u64 first, u64 second, int pe) {
    const u32 size = variant.size(), access = access_of(variant);
    char *place = there(target, size, size, access, pe);
    if (!CHECKED) return apply_atomic(variant, place, first, second);
    if (is_late() && access & IS_PUT) {
        Pending *transfer = postpone(place, nullptr, size, pe, access);
        transfer->variant = variant.bits;
        transfer->operand = first;
        return 0;
    }
    land_before_access(pe);
    if (is_late()) land_atomics_on(place);
    if (access & OBSERVES) observe(place, target, size, access);
    return land_atomic(variant, place, first, second, pe, access, now(), nvlab_thread()->site);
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
    as_group(variant, nbytes, [&] {
        const Variant signalling = signal_variant(operation);
        put(dest, source, nbytes, 1, pe, manner_of(variant));
        __threadfence_system();
        update(signalling, address, signal, 0, pe);
    });
}
