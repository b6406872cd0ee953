// A flag's history: the signals, atomics and stores that set it, and what each passes on.
#pragma once
#include "ordering.cuh"
#include "shadow.cuh"

constexpr u64 kManyReaders = ~0ull;

struct Update {
    u32 older, newer;
    u32 carried, cumulative;  // worked out when a reader first needs them
    Moment moment;
    u64 before, after;
    u64 reader;  // the key of the other block that has seen this value
    u32 access;
    u16 site, pe;

    __device__ Update *previous() const { return linked_or_null<Update>(older); }
    __device__ Update *following() const { return linked_or_null<Update>(newer); }
    __device__ bool adds() const { return access & ADDS; }
    // An update that combines with the old value also passes on what came with that.
    __device__ bool overwrites() const { return access & OVERWRITES; }
    __device__ long long change() const {
        return access & IS_WIDE ? after - before : (int)(after - before);
    }
    __device__ u64 weight() const { return access & SUBTRACTS ? -change() : change(); }
    __device__ Party party() const { return {moment.event.key, site, access}; }
};

struct Flag {
    u32 newest, summed;  // updates up to `summed` have their `cumulative`
    u64 writer;          // and all others are within `spread` of it
    u16 spread, is_polled;
    u32 unless_polled;  // a race that stands unless this turns out to be a flag
    u32 last_wait;

    __device__ Update *last() const { return linked_or_null<Update>(newest); }
    // To the writers of its present value.
    __device__ Distance distance_from(u64 key) const {
        if (newest && last()->overwrites()) return distance_between(last()->moment.event.key, key);
        return farthest_from(key);
    }
    __device__ Distance farthest_from(u64 key) const {
        return (Distance)max((int)spread, (int)distance_between(writer, key));
    }
};

INLINE Known released_at(const Moment &moment) {
    return moment.known ? moment.known->released : nullptr;
}

OUTLINE Flag *flag_at(const char *host) {
    const u32 first_byte = bytes_of_word(host, 1);
    for (u32 link = *list_for(host); link; link = linked<Record>(link)->next) {
        const Record *record = linked<Record>(link);
        if (record->access == kFlagRecord && record->bytes == first_byte)
            return linked<Flag>(record->block);
    }
    return nullptr;
}

INLINE Update *append(Flag *flag, const Update &update) {
    Update *newest = make<Update>();
    *newest = update;
    newest->older = flag->newest;
    if (flag->newest) {
        flag->last()->newer = link_to(newest);
        flag->spread = flag->farthest_from(update.moment.event.key);
    } else {
        flag->writer = update.moment.event.key;
    }
    flag->newest = link_to(newest);
    return newest;
}

OUTLINE Flag *make_flag(const char *host) {
    Flag *flag = make<Flag>();
    Record *record = push_record(list_for(host));
    *record = {record->next, 0, link_to(flag), 0, 0, bytes_of_word(host, 1), 0, kFlagRecord};
    return flag;
}

// A store that passes nothing on makes no history, since most are to data. If its word turns out
// to be a flag, the store's record stands in for it.
OUTLINE Flag *flag_made_at(const char *host, u32 size) {
    if (Flag *flag = flag_at(host)) return flag;
    const Record *store = linked_or_null<Record>(*list_for(host));
    while (store && (store->access & (WRITES | IS_ATOMIC | IS_REMOTE)) != (WRITES | IS_ATOMIC))
        store = linked_or_null<Record>(store->next);
    Flag *flag = make_flag(host);
    if (!store || !(store->bytes & bytes_of_word(host, 1))) return flag;
    Update update{};
    update.moment = {store->event(), 0, store->time, nullptr};
    update.after = load_bits(host, min(size, 8u));
    update.access = (store->access & RECORDED) | (store->access & READS ? 0 : OVERWRITES);
    update.site = store->site;
    append(flag, update);
    return flag;
}

// `pe` owns the flag. An NVSHMEM call's update is IS_REMOTE.
OUTLINE void check_update(const char *host, int pe, u32 access, const Moment &moment, u32 site,
                          u64 before, u64 after) {
    const bool is_call = access & IS_REMOTE;
    const Known released = released_at(moment);
    if (before == after && access & READS && !(access & OVERWRITES && released)) return;
    const long long change = access & IS_WIDE ? after - before : (int)(after - before);
    if (!change) access &= ~ADDS;
    if (access & ADDS && change < 0) access |= SUBTRACTS;
    Flag *flag = flag_at(host);
    if (!flag && !is_call && !released && (access & IS_VOLATILE || !(access & OVERWRITES))) return;
    if (!flag) flag = make_flag(host);
    Update *last = flag->last();
    // Additions that pass on the same are one to a wait, so a histogram takes no memory.
    if (access & ADDS && !is_call && last && last->access == access &&
        released_at(last->moment) == released) {
        last->after = after;
        last->moment = moment;
        flag->spread = flag->farthest_from(moment.event.key);
        flag->last_wait = 0;
        return;
    }
    append(flag, {0, 0, 0, 0, moment, before, after, 0, access, (u16)site, (u16)pe});
}

// A kernel's own store passes on what a fence has released. A call passes on all that it follows.
OUTLINE Known carried_by(Update *update) {
    if (update->carried) return linked<Knowledge>(update->carried);
    const Moment &moment = update->moment;
    const bool is_call = update->access & IS_REMOTE;
    const Known source = is_call ? moment.known : released_at(moment);
    const VectorClock fenced = about(in(source, FENCED), moment.event.key, KEY_PE_SHIFT);
    if (!is_call && !source) return nullptr;
    Knowledge *carried = clocks_from(source);
    add(carried, DELIVERED + update->pe, fenced);
    if (is_call) {
        carried->of[SIGNALLED] = join(carried->of[HAPPENED], moment.own_past());
        add(carried, VOUCHED, fact(ticket(moment.event), 1));
    }
    carried->of[HAPPENED] = carried->of[VISIBLE] = nullptr;  // the reader works them out
    update->carried = link_to(carried);
    return carried;
}

// What follows from seeing the value that this update left.
OUTLINE Known cumulative(Flag *flag, Update *update) {
    const auto is_summed = [&] { return flag->summed >= link_to(update); };
    if (update && !is_summed()) {
        Update *next = flag->summed ? linked<Update>(flag->summed)->following() : update;
        while (!flag->summed && next->older) next = next->previous();
        for (; !is_summed(); next = next->following()) {
            const u32 inherited =
                next->older && !next->overwrites() ? next->previous()->cumulative : 0;
            next->cumulative =
                link_to(combined(linked_or_null<Knowledge>(inherited), carried_by(next)));
            flag->summed = link_to(next);
        }
    }
    return update ? linked_or_null<Knowledge>(update->cumulative) : nullptr;
}

INLINE bool has_arrived_for(const Moment &moment, const Update &update) {
    const Event event = update.moment.event;
    if (update.access & IS_PUT) return has_landed(event, IS_PUT, moment.known, update.pe);
    const bool was_seen =
        update.reader == kManyReaders || update.reader == block_key(moment.event.key);
    return was_seen || moment.follows(event, update.access & IS_REMOTE ? HAPPENED : VISIBLE);
}

// Whether no order of delivery can have these two arrive the other way round.
OUTLINE bool must_arrive_after(const Update &later, const Update &earlier) {
    return has_arrived_for(later.moment, earlier) ||
           (earlier.access & IS_PUT && is_fenced_behind(later.moment, earlier.moment.event));
}
