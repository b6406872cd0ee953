// What a thread learns by reading a flag.
#pragma once
#include "conclusions.cuh"

// The PE's latest readings of flags are kept for the causes of races.
OUTLINE void remember_reading(Flag *flag, bool is_stale) {
    nvlab_block()->follows_stale_wait = is_stale ? FOLLOWS_STALE_WAIT : 0;
    Reading *readings = this_pe()->readings;
    int place = 0;
    while (place < READINGS - 1 && readings[place].flag != flag) ++place;
    for (; place; --place) readings[place] = readings[place - 1];
    readings[0] = {flag, nvlab_thread()->site, is_stale};
}

OUTLINE void take_in(Flag *flag, Known carried, u32 access) {
    if (!carried) return;
    const u64 key = now().event.key, mark = checker()->used;
    const Known before = known_to(self());
    Knowledge *news = received(carried, key, flag->distance_from(key));
    if (!(access & ACQUIRES)) {
        news->lacks_acquire = true;
        news->flag_distance = flag->distance_from(key);
        news->flag_site = nvlab_thread()->site;
    }
    learn(news);
    if (known_to(self()) == before) roll_back(mark);  // a thread may spin for long
}

// The flag that a load reads, or the one whose upper half it reads.
INLINE Flag *flag_read_at(const char *host, u32 size, u32 access) {
    Flag *flag = access & IS_POLL ? flag_made_at(host, size) : flag_at(host);
    if (flag && access & IS_POLL) flag->is_polled = true;
    if ((flag && flag->newest) || (u64)host % 8 != 4) return flag;
    Flag *wider = flag_at(host - 4);
    return wider && wider->newest && wider->last()->access & IS_WIDE ? wider : flag;
}

// A reader whose condition is unknown may act on all that it sees. If the access IS_COMPARED, the
// condition follows in `spin_ends`.
OUTLINE void observe(const char *host, u64 address, u32 size, u32 access) {
    Flag *flag = flag_read_at(host, size, access);
    Update *newest = flag ? flag->last() : nullptr;
    if (newest && newest->moment.event.key != now().event.key) {
        const u64 reader = block_key(now().event.key);
        newest->reader = newest->reader && newest->reader != reader ? kManyReaders : reader;
    }
    if (access & IS_COMPARED && (!flag || flag == flag_at(host))) {
        checker()->compared = {flag, newest, address, load_bits(host, size), access};
        return;
    }
    checker()->compared = {};
    if (!newest) return;
    const Known news = cumulative(flag, newest);
    // To draw a ticket from NVSHMEM's counter is no reason to trust those who did not fence.
    if (access & IS_REMOTE && access & ADDS && !(access & IS_POLL) && !in(news, RELEASED)) return;
    remember_reading(flag, false);
    take_in(flag, news, access);
}

// Whether a value from before the needed update would also do, and this thread could still find it.
OUTLINE bool could_find_older(const Update *needed, Condition condition) {
    const Moment moment = now();
    const Update *update = needed->previous();
#pragma unroll 1
    for (int n = 0; update && n < kWeighedUpdates; ++n, update = update->previous()) {
        if (has_arrived_for(moment, *update)) return false;
        if (condition.holds(update->before)) return true;
    }
    return false;
}

// A wait has ended on the value `found`, which `newest` left.
OUTLINE void check_condition(Flag *flag, Update *newest, u64 found, Condition condition,
                             u64 address, u32 access) {
    if (!flag) return;
    Conclusion *result = linked_or_null<Conclusion>(flag->last_wait);
    if (!result || result->newest != newest || !(result->condition == condition)) {
        if (!result) flag->last_wait = link_to(result = make<Conclusion>());
        *result = {condition, newest};
        if (newest && newest->adds() && !condition.ignored) {
            conclude_from_sum(*result, flag, newest,
                              condition.spare(found, newest->access & SUBTRACTS), address);
        } else if (newest) {
            conclude_from_values(*result, flag, newest, address);
        }
    }
    const Update *needed = result->oldest_needed;
    // An atomic that writes always finds the latest value.
    const bool is_luck = needed && !(access & WRITES) && could_find_older(needed, condition);
    remember_reading(flag, !needed || is_luck || now().follows(needed->moment.event, HAPPENED));
    if (!is_luck) take_in(flag, result->news, access);
}

// One of NVSHMEM's waits or tests has succeeded.
OUTLINE void check_wait_ends(const char *host, u64 address, Condition condition) {
    Flag *flag = flag_made_at(host, condition.size);
    flag->is_polled = true;
    check_condition(flag, flag->last(), load_bits(host, condition.size), condition, address,
                    ACQUIRES);
}

#if CHECKED
// A kernel's own loop has ended on the value that it has just read.
NATIVE(
    void,
    spin_ends)(Block *, Thread *, u32 size, u32 is_signed, u32 comparison, u64 wanted, u64 mask) {
    const Comparison &read = checker()->compared;
    const Condition condition{size, is_signed, (int)comparison, wanted, low_bytes(~mask, size)};
    check_condition((Flag *)read.flag, (Update *)read.newest, read.found, condition, read.address,
                    read.access);
}
#endif
