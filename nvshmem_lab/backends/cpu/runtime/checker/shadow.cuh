// For each four bytes of memory, the accesses that a later one may race with.
#pragma once
#include "../faults.cuh"
#include "knowledge.cuh"

// Enough unordered readers to stand for a million: when there are more, the most alike go.
constexpr int kMostReaders = 4;
// In place of an access: `block` leads to the word's Flag.
constexpr u32 kFlagRecord = 0;

struct Record {
    u32 next, time, block, site;
    u32 pe : 8, thread : 10, bytes : 4, access : 10;

    __device__ Event event() const {
        return {(u64)pe << kPeShift | (u64)block << kBlockShift | thread, time};
    }
};

// Links are 32 bits, to keep records small.
template <class T> INLINE T *linked(u32 link) { return (T *)(checker()->memory + 4ull * link); }
INLINE u32 link_to(const void *memory) { return ((const char *)memory - checker()->memory) / 4; }

// Hashed, since a host's addresses may have any number of bits.
OUTLINE u32 *shadow_table(u64 number) {
    ShadowTable *tables = checker()->tables;
#pragma unroll 1
    for (u64 step = 0; step < SHADOW_TABLES; ++step) {
        ShadowTable &table = tables[(number + step) % SHADOW_TABLES];
        if (!table.number) table = {number, link_to(allocate(4 << 16))};
        if (table.number == number) return linked<u32>(table.link);
    }
    checker()->used = max(checker()->used, checker()->limit + 1);
    fail(CHECKER_FULL);
    return nullptr;
}

// The head of a word's list, through a page table over the host's addresses.
INLINE u32 *list_for(const char *host) {
    const u64 word = (u64)host / 4, number = (word >> 28) + 1;
    const ShadowTable &likely = checker()->tables[number % SHADOW_TABLES];
    u32 *table = likely.number == number ? linked<u32>(likely.link) : shadow_table(number);
    u32 &page = table[word >> 12 & 0xffff];
    if (!page) page = link_to(allocate(4 << 12));
    return linked<u32>(page) + (word & 0xfff);
}

INLINE Record *push_record(u32 *list) {
    Checker *state = checker();
    if (!state->spare) {
        Record *pair = (Record *)allocate(2 * sizeof(Record));
        pair->next = link_to(pair + 1);
        state->spare = link_to(pair);
    }
    const u32 link = state->spare;
    Record *record = linked<Record>(link);
    state->spare = record->next;
    record->next = *list;
    *list = link;
    return record;
}

INLINE void unlink(u32 *link) {
    const u32 freed = *link;
    *link = linked<Record>(freed)->next;
    linked<Record>(freed)->next = checker()->spare;
    checker()->spare = freed;
}

// One access. `pe` is the owner of the memory.
struct Touch {
    Moment moment;
    u64 address;
    u32 access;
    int pe;
};

INLINE bool can_conflict(u32 a, u32 b) {
    if (!((a | b) & WRITES) || a & b & IS_ATOMIC) return false;
    // To wait for a flag that a put sets is how NVSHMEM is meant to be used.
    const u32 writer = a & WRITES ? a : b, other = a & WRITES ? b : a;
    return !(writer & IS_PUT && other & IS_ATOMIC && !(other & WRITES));
}

// Whether a put or a non-blocking call is over, as far as this access is concerned.
OUTLINE bool has_landed(Event event, u32 access, const Touch &touch) {
    const Knowledge known = touch.moment.known;
    if (covers(in(known, COMPLETE), event) || time_of(in(known, VOUCHED), ticket(event)))
        return true;
    if (access & IS_NONBLOCKING) return false;
    const bool is_in_line = touch.access & IS_REMOTE && !(touch.access & IS_NONBLOCKING) &&
                            pe_of(event.key) == pe_of(touch.moment.event.key);
    return covers(in(known, DELIVERED + touch.pe), event) ||
           (is_in_line && covers(in(known, FENCED), event));
}

INLINE bool is_before(const Record &old, const Touch &touch) {
    const Event event = old.event();
    if (old.access & (IS_PUT | IS_NONBLOCKING)) {
        const bool is_same_call =
            event.key == touch.moment.event.key && event.time == touch.moment.event.time;
        return is_same_call || has_landed(event, old.access, touch);
    }
    return touch.moment.follows(event,
                                old.access & WRITES && touch.access & READS ? VISIBLE : HAPPENED);
}

OUTLINE void report_race(const Record &old, const Touch &touch, u64 offset, u32 size) {
    Fault &race = fault(RACE);
    race.address = touch.address + offset;
    race.nbytes = size;
    race.access = touch.access;
    race.pe = touch.pe;
    race.value = touch.moment.follows(old.event(), HAPPENED);
    race.earlier = {old.pe, old.block, old.thread, old.site, old.access};
    nvlab_stop();
}

// Shared and local memory are reused, and what their last owner did there is nothing to this one.
INLINE bool is_stale(const Record &old, const Touch &touch) {
    const u64 slot = touch.address >> SLOT_SHIFT, key = touch.moment.event.key;
    if (slot == SHARED_SLOT) return block_key(old.event().key) != block_key(key);
    return slot == LOCAL_SLOT && old.event().key != key;
}

INLINE void touch_word(u32 *list, u32 bytes, const Touch &touch, u64 offset, u32 size) {
    const u32 access = touch.access;
    const bool is_exclusive = access & WRITES && !(access & IS_ATOMIC);
    u32 *most_alike = nullptr;
    u64 least_distance = ~0ull;
    int peers = 0;
    for (u32 *link = list; *link;) {
        Record &old = *linked<Record>(*link);
        const bool is_covered = !(old.bytes & ~bytes);
        bool is_obsolete;
        if (old.access == kFlagRecord) {
            is_obsolete = is_covered && is_exclusive && !(access & IS_PUT);
        } else if (is_stale(old, touch)) {
            is_obsolete = true;
        } else if (old.bytes & bytes && can_conflict(old.access, access)) {
            if (!is_before(old, touch)) report_race(old, touch, offset, size);
            is_obsolete = is_covered && is_exclusive;
        } else {
            const bool is_peer = is_covered && old.access == access;
            is_obsolete = is_peer && touch.moment.shares_barrier_with(old.event());
            const u64 distance = old.event().key ^ touch.moment.event.key;
            if (is_peer && !is_obsolete && (++peers, distance < least_distance))
                least_distance = distance, most_alike = link;
        }
        if (is_obsolete) {
            unlink(link);
        } else {
            link = &old.next;
        }
    }
    Record *record = peers >= kMostReaders ? linked<Record>(*most_alike) : push_record(list);
    const Event event = touch.moment.event;
    *record = {record->next,
               event.time,
               (u32)(event.key >> kBlockShift),
               nvlab_thread()->site,
               (u32)pe_of(event.key),
               (u32)(event.key & kWholeBlock),
               bytes,
               access};
}

INLINE u32 bytes_of_word(const char *host, u64 nbytes) {
    return (nbytes < 4 ? (1u << nbytes) - 1 : 15u) << (u64)host % 4 & 15;
}

// Memory from malloc has no past.
OUTLINE void check_allocation(const char *host, u64 nbytes) {
#pragma unroll 1
    for (u64 offset = 0; offset < nbytes; offset += 4) *list_for(host + offset) = 0;
}

OUTLINE void check_access(const char *host, u64 address, u64 nbytes, u32 access, int pe) {
    Checker *state = checker();
    const u64 slot = address >> SLOT_SHIFT;
    // Only a non-blocking call can race with a thread on its own stack.
    state->watches_stacks |= slot == LOCAL_SLOT && access & IS_NONBLOCKING;
    if (!access || slot == PARAMETER_SLOT || (slot == LOCAL_SLOT && !state->watches_stacks)) return;
    const Touch touch{now(), address, access, pe};
#pragma unroll 1
    for (u64 offset = 0; offset < nbytes; offset += 4 - (u64)(host + offset) % 4) {
        if (state->used > state->limit) fail(CHECKER_FULL);
        touch_word(list_for(host + offset), bytes_of_word(host + offset, nbytes - offset), touch,
                   offset, nbytes == 8 ? 8 : min(nbytes, 4ull));
    }
}
