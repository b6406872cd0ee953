// What a thread learns by reading a flag.
//
// A wait learns what every set of updates that could have ended it has in common. That others
// happened to arrive in this run as well is luck.
#pragma once
#include "../conditions.cuh"
#include "findings.cuh"
#include "flags.cuh"

// How many updates are weighed against each other. Older ones count as having arrived.
constexpr int kWeighedUpdates = 64;

// What a wait has learned, kept for other threads that wait for the same.
struct Conclusion {
    Condition condition;
    const Update *newest, *oldest_needed;
    Known news;
};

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
    Knowledge *news = received(carried, key);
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

// What these updates pass on whichever are left out, up to a weight of `spare`.
OUTLINE Known common_to(Flag *flag, Update *first, int count, bool are_additions, u64 spare) {
    Checker *state = checker();
    if (!state->scratch) state->scratch = allocate(66 * kWeighedUpdates * sizeof(WeightedClock));
    WeightedClock *clocks = (WeightedClock *)state->scratch;
    Knowledge *news = clocks_from(nullptr);
#pragma unroll 1
    for (int aspect = RELEASED; aspect < aspects(); ++aspect) {
        Update *update = first;
#pragma unroll 1
        for (int n = 0; n < count; ++n, update = update->following()) {
            const Known known = are_additions ? carried_by(update) : cumulative(flag, update);
            clocks[n] = {in(known, aspect), are_additions ? update->weight() : 1};
        }
        clocks_of(news)[aspect] = common(clocks, count, spare);
    }
    return news;
}

// A store of another value could arrive after all of these, and leave the wait to hang.
OUTLINE void check_no_overtaking(const Update *first, const Update *newest, u64 address) {
    const Update *rival = first->previous();
    if (!rival || !rival->overwrites() || first->access & OBSERVES) return;
    const Update *update = first;
#pragma unroll 1
    for (int n = 0; n < kWeighedUpdates; ++n, update = update->following()) {
        if (must_arrive_after(*update, *rival)) return;
        if (update == newest || update->adds()) break;
    }
    Finding finding{};
    finding.problem = RACE;
    finding.cause = OVERTAKEN;
    finding.cause_site = nvlab_thread()->site;
    finding.party = first->party();
    finding.other = rival->party();
    finding.address = address;
    finding.nbytes = first->access & IS_WIDE ? 8 : 4;
    finding.pe = first->pe;
    finding.values[0] = first->adds() ? first->weight() : first->after;
    finding.values[1] = rival->after;
    note(finding);
}

// Any one of the latest updates, back to the first whose value would do, could have ended the wait.
OUTLINE void conclude_from_values(Conclusion &result, Flag *flag, Update *newest, u64 address) {
    Update *first = newest;
    int count = 1;
    for (; first && result.condition.holds(first->before); ++count) first = first->previous();
    result.oldest_needed = first;
    if (!first) return;
    if (!result.condition.holds(newest->after)) count = 1, first = newest;
    check_no_overtaking(first, newest, address);
    count = min(count, kWeighedUpdates);
    result.news =
        count == 1 ? cumulative(flag, first) : common_to(flag, first, count, false, count - 1);
}

// The counter has `spare` more than the wait asked for, so additions of that weight could be
// missing.
OUTLINE void conclude_from_sum(Conclusion &result, Flag *flag, Update *newest, u64 spare,
                               u64 address) {
    Update *edge = newest;
    int surplus = 0;
    for (u64 weight = 0; edge && edge->adds() && (weight += edge->weight()) <= spare; ++surplus)
        edge = edge->previous();
    if (!edge) return;
    if (!edge->adds()) return conclude_from_values(result, flag, edge, address);
    for (; surplus > kWeighedUpdates / 2; --surplus, newest = newest->previous())
        spare -= newest->weight();
    Update *first = newest;
    int count = 1;
    for (; count < kWeighedUpdates && first->older && first->previous()->adds(); ++count)
        first = first->previous();
    if (first->weight() > spare) check_no_overtaking(first, first, address);
    result.oldest_needed = edge;
    result.news = !spare ? cumulative(flag, newest)
                         : combined(common_to(flag, first, count, true, spare),
                                    cumulative(flag, first->previous()));
}

// A wait has ended on the value `found`, which `newest` left.
OUTLINE void check_condition(Flag *flag, Update *newest, u64 found, Condition condition,
                             u64 address, u32 access) {
    if (!flag) return;
    Conclusion *result = linked_or_null<Conclusion>(flag->last_wait);
    if (!result || result->newest != newest || !(result->condition == condition)) {
        if (!result) flag->last_wait = link_to(result = make<Conclusion>());
        *result = {condition, newest};
        if (newest && newest->adds()) {
            conclude_from_sum(*result, flag, newest, condition.spare(found), address);
        } else if (newest) {
            conclude_from_values(*result, flag, newest, address);
        }
    }
    const Update *needed = result->oldest_needed;
    remember_reading(flag, !needed || now().follows(needed->moment.event, HAPPENED));
    take_in(flag, result->news, access);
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
NATIVE(void, spin_ends)(Block *, Thread *, u32 size, u32 is_signed, u32 comparison, u64 wanted) {
    const Comparison &read = checker()->compared;
    const Condition condition{size, is_signed, (int)comparison, wanted};
    check_condition((Flag *)read.flag, (Update *)read.newest, read.found, condition, read.address,
                    read.access);
}
#endif
