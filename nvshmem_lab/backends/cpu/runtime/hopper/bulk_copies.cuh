// Bulk copies and reductions. The data moves at once, unless delivery is late. To the checker
// each is under way until its mbarrier's phase, or its group, has been waited for.
#pragma once
#include "formats.cuh"
#include "mbarriers.cuh"

// One instruction's transfer, which may have many pieces. With no `barrier` it joins a bulk group.
class BulkCopy {
    const u32 unseen;
    const Combination how;
    const Format format;
    const u64 barrier;
    char *const barrier_host;
    u32 moved = 0;

    __device__ char *reach(u64 address, u64 nbytes, u32 access) const {
        const bool is_shared = address >> SLOT_SHIFT == SHARED_SLOT;
        return here(address, nbytes, 1, access | kAsyncProxy | (is_shared ? unseen : 0));
    }

    __device__ void note_pending(char *to, const char *from, u64 nbytes, u64 source) const {
        const bool is_late = checker()->is_late && how == REPLACE;
        if (barrier && !is_late) return;
        void *&list =
            barrier ? history_of(barrier_host).arriving_copies : nvlab_block()->bulk_reads;
        Pending *copy = add_pending(list, is_late && !barrier ? nbytes : 0);
        copy->to = to;
        copy->from = from;
        copy->nbytes = nbytes;
        copy->address = source;
        copy->access = READS | kAsyncProxy;
        copy->operand = is_late ? nbytes : 0;
        copy->group = self()->bulk_groups;
    }

  public:
    __device__ BulkCopy(u32 unseen, Combination how, Format format, u64 barrier)
        : unseen(unseen), how(how), format(format), barrier(barrier),
          barrier_host(barrier ? mbarrier_at(barrier, READS | WRITES | unseen) : nullptr) {
        if (CHECKED) tick();
    }

    __device__ __noinline__ void move(u64 to, u64 from, u64 nbytes) {
        const char *source = reach(from, nbytes, READS | (how == REPLACE ? 0 : IS_USED));
        char *target = reach(to, nbytes, WRITES | (how == REPLACE ? 0 : kReducing));
        moved += nbytes;
        if (CHECKED) note_pending(target, source, nbytes, from);
        if (how != REPLACE) {
            const u32 size = format.bits() / 8;
#pragma unroll 1
            for (u64 at = 0; at < nbytes; at += size)
                combine_atomically(how, format, target + at, load_bits(source + at, size));
        } else if (!CHECKED || !checker()->is_late) {
            copy(target, source, nbytes);
        }
    }

    __device__ __noinline__ void store(u64 to, u32 size, u64 value) {
        char *target = reach(to, size, WRITES | (how == REPLACE ? 0 : kReducing));
        moved += size;
        if (how == REPLACE) return store_bits(target, size, value);
        combine_atomically(how, format, target, value);
    }

    __device__ __noinline__ void finish() {
        Known news = nullptr;
        if (CHECKED) {
            if (barrier) news = vouching(fact(ticket(now().event), 1));
            tick();
        }
        if (barrier) count_copied_bytes(barrier_host, barrier, moved, news);
    }

    static constexpr u32 kReducing = READS | IS_ATOMIC | IS_USED;
};

INLINE void require_aligned(u64 address, u32 alignment, u64 nbytes, u32 access) {
    if (address % alignment)
        refuse(MISALIGNED, {address, nbytes, alignment, access}, owner_of(address));
}

// Calls `send` with what a shared address is in each block of the mask, or else once.
template <class Send> INLINE void multicast(u32 mask, Send send) {
#pragma unroll 1
    for (u32 rest = mask; rest || !mask; rest &= rest - 1) {
        send([&](u64 address) { return mask ? in_cluster(address, __ffs(rest) - 1) : address; });
        if (!mask) return;
    }
}

ENTRY(void, bulk_copy)(u64 unseen, u32 how, u32 format, u64 barrier, u32 mask, u64 to, u64 from,
               u32 nbytes) {
    if (nbytes % 16) fail(BAD_BULK_SIZE, nbytes);
    require_aligned(to, 16, nbytes, WRITES);
    require_aligned(from, 16, nbytes, READS);
    multicast(mask, [&](auto placed) {
        BulkCopy transfer(unseen, (Combination)how, {format}, placed(barrier));
        if (nbytes) transfer.move(placed(to), from, nbytes);
        transfer.finish();
    });
}

// st.async and red.async, for one element.
ENTRY(void, store_async)(u64 unseen, u32 how, u32 format, u64 barrier, u64 to, u64 value) {
    const u32 size = Format{format}.bits() / 8;
    require_aligned(to, size, size, WRITES);
    BulkCopy transfer(unseen, (Combination)how, {format}, barrier);
    transfer.store(to, size, value);
    transfer.finish();
}

#if CHECKED
ENTRY(void, commit_bulk_copies)(u64) { ++self()->bulk_groups; }

// All but the newest `left` groups have read their sources, and unless `only_reads` are complete.
ENTRY(void, wait_for_bulk_copies)(u64, u32 left, u32 only_reads) {
    Block *block = nvlab_block();
    const auto is_awaited = [&](const Pending *copy) {
        return copy->moment.event.key == now().event.key &&
               copy->group + left < self()->bulk_groups;
    };
    for (Pending **link = (Pending **)&block->bulk_reads; Pending *copy = *link;) {
        if (!is_awaited(copy)) {
            link = &copy->next;
            continue;
        }
        complete_accesses(copy->from, copy->nbytes, copy->moment.event);
        if (copy->operand) {
            host(this_pe()->move, (u64)copy->bytes(), (u64)copy->from, copy->nbytes);
            copy->from = copy->bytes();
        }
        *link = copy->next;
        copy->next = (Pending *)block->bulk_writes;
        block->bulk_writes = copy;
    }
    for (Pending **link = (Pending **)&block->bulk_writes; !only_reads && *link;) {
        Pending *copy = *link;
        if (!is_awaited(copy)) {
            link = &copy->next;
            continue;
        }
        complete_accesses(copy->to, copy->nbytes, copy->moment.event);
        land_copy(link);
    }
}

ENTRY(void, proxy_fence)(u64, u32 covers_global, u32 covers_shared) {
    Knowledge *known = spelled_out(now());
    if (covers_global) add(known, PROXIED_GLOBAL, known->of[VISIBLE]);
    if (covers_shared) add(known, PROXIED_SHARED, known->of[VISIBLE]);
    known_to(self()) = known;
    tick();
}
#endif
