// The edges that signals, flags and atomics make.
//
// A wait learns only from the updates that it could not have returned without. That others happened
// to arrive in this run as well is luck.
#pragma once
#include "ordering.cuh"
#include "shadow.cuh"

// Past this many, they are all taken as having arrived.
constexpr int kMostUpdates = 64;

// An NVSHMEM update of a flag.
struct Update {
    Update *older;
    Moment moment;
    u64 before, after;
    u32 access;
    bool adds, is_needed;
};

// Any reader learns what is `settled`.
struct Flag {
    Knowledge settled;
    Update *newest;
    int updates;
    u64 block;  // whose it is, if it is in shared memory
};

OUTLINE Flag *flag_at(const char *host, u64 address, bool creates) {
    const u32 first_byte = bytes_of_word(host, 1);
    const u64 block = address >> SLOT_SHIFT == SHARED_SLOT ? block_key(now().event.key) : 0;
    u32 *list = list_for(host);
    for (u32 link = *list; link; link = linked<Record>(link)->next) {
        const Record *record = linked<Record>(link);
        if (record->access != kFlagRecord || record->bytes != first_byte) continue;
        Flag *flag = linked<Flag>(record->block);
        if (flag->block != block) *flag = {nullptr, nullptr, 0, block};
        return flag;
    }
    if (!creates) return nullptr;
    Flag *flag = (Flag *)allocate(sizeof(Flag));
    Record *record = push_record(list);
    *record = {record->next, 0, link_to(flag), 0, 0, 0, first_byte, kFlagRecord};
    flag->block = block;
    return flag;
}

// What follows from seeing an update that was sent to `pe`.
OUTLINE Knowledge carried_by(const Update &update, int pe) {
    VectorClock *known = spelled_out(update.moment);
    known[VISIBLE] = known[RELEASED];
    known[DELIVERED + pe] =
        join(known[DELIVERED + pe], about_pe(known[FENCED], pe_of(update.moment.event.key)));
    known[VOUCHED] = join(known[VOUCHED], fact(ticket(update.moment.event), 1));
    return known;
}

OUTLINE void settle_needed(Flag *flag, int pe) {
    for (Update **link = &flag->newest; Update *update = *link;) {
        if (update->is_needed) {
            flag->settled = combined(flag->settled, carried_by(*update, pe));
            *link = update->older;
            --flag->updates;
        } else {
            link = &update->older;
        }
    }
}

INLINE void settle_all(Flag *flag, int pe) {
    for (Update *update = flag->newest; update; update = update->older) update->is_needed = true;
    settle_needed(flag, pe);
}

OUTLINE void check_update(const char *host, u64 address, int pe, u32 access, u64 before, u64 after,
                          bool adds) {
    Flag *flag = flag_at(host, address, true);
    if (flag->updates == kMostUpdates) settle_all(flag, pe);
    Update *update = (Update *)allocate(sizeof(Update));
    *update = {flag->newest, now(), before, after, access, adds};
    flag->newest = update;
    ++flag->updates;
}

// For a reader whose condition we do not know. One that is not waiting gets only what was fenced.
OUTLINE void check_observation(const char *host, u64 address, int pe, bool is_waiting = true) {
    Flag *flag = flag_at(host, address, false);
    if (!flag) return;
    for (Update *update = flag->newest; update; update = update->older)
        update->is_needed = is_waiting || in(update->moment.known, RELEASED);
    settle_needed(flag, pe);
    if (is_waiting || in(flag->settled, RELEASED)) learn(flag->settled);
}

INLINE bool must_arrive_after(const Update &later, const Update &earlier, int pe) {
    const Event event = earlier.moment.event;
    if (!(earlier.access & IS_PUT)) return later.moment.follows(event, HAPPENED);
    return has_landed(event, IS_PUT, {later.moment, 0, IS_REMOTE, pe});
}

// A counter has `spare` more than the wait asked for. An update is needed if it, and those that can
// only come after it, add up to more than that.
OUTLINE void mark_needed_additions(Flag *flag, int pe, u64 spare) {
    for (Update *update = flag->newest; update; update = update->older) {
        u64 total = update->after - update->before;
        for (const Update *later = flag->newest; later != update && total <= spare;
             later = later->older)
            if (must_arrive_after(*later, *update, pe)) total += later->after - later->before;
        update->is_needed = !update->adds || total > spare;
    }
}

// The first value that would have done is the one to rely on, unless a later one can overtake it.
template <class Test> INLINE void mark_needed_setting(Flag *flag, int pe, Test would_do) {
    Update *first = flag->newest;
    while (first && would_do(first->before)) first = first->older;
    if (!first) return;
    first->is_needed = true;
    for (const Update *later = flag->newest; later != first; later = later->older)
        first->is_needed &= must_arrive_after(*later, *first, pe);
}

// A wait or a test has succeeded. `spare` is 0 where the comparison is no lower bound.
template <class Test>
INLINE void check_condition(const char *host, u64 address, u64 spare, Test would_do) {
    const int pe = this_pe()->rank;
    Flag *flag = flag_at(host, address, false);
    if (!flag) return;
    if (flag->newest && flag->newest->adds) {
        mark_needed_additions(flag, pe, spare);
    } else {
        mark_needed_setting(flag, pe, would_do);
    }
    settle_needed(flag, pe);
    if (flag->newest) this_pe()->doubtful_site = nvlab_thread()->site;
    learn(flag->settled);
}

// A kernel's own atomic or volatile access. It passes on only what a fence has released.
OUTLINE void check_own_atomic(const char *host, u64 address, u32 access, int pe) {
    const Knowledge known = known_to(self());
    if (access & READS) check_observation(host, address, pe);
    if (!(access & WRITES) || !in(known, RELEASED)) return;
    VectorClock *carried = copy_of(known);
    carried[VISIBLE] = carried[RELEASED];
    Flag *flag = flag_at(host, address, true);
    flag->settled = combined(access & READS ? flag->settled : nullptr, carried);
}
