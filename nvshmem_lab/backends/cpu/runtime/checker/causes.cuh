// Why two accesses are in no order, so that the remedy fits.
#pragma once
#include "observations.cuh"

// One access. `pe` is the owner of the memory.
struct Touch {
    Moment moment;
    const char *host;
    u64 address, nbytes;
    u32 access, site;
    int pe;
    bool may_be_unwritten;
};

// Bulk copies and wgmma reach memory by a path of their own.
constexpr u32 kAsyncProxy = IS_ASYNC | IS_NONBLOCKING;

INLINE Distance scope_of(u32 access) {
    return access & IS_BLOCK_SCOPED ? SAME_BLOCK : access & IS_DEVICE_SCOPED ? SAME_PE : OTHER_PE;
}

INLINE bool are_in_scope(const Record &old, const Touch &touch) {
    return distance_between(old.event().key, touch.moment.event.key) <=
           scope_of(old.access | touch.access);
}

// Whether the old access is over, for a thread that makes this one and knows this much.
OUTLINE bool is_before(const Record &old, const Touch &touch, Known known, bool is_strict = false) {
    const Event event = old.event();
    Moment moment = touch.moment;
    moment.known = known;
    if (old.access & IS_ASYNC) {
        const bool is_own = event.key == moment.event.key;
        const bool is_same_instruction =
            is_own && touch.access & IS_ASYNC && event.time == moment.event.time;
        return (is_own && touch.access & COMPLETES) || is_same_instruction ||
               time_of(in(known, VOUCHED), ticket(event)) ||
               covers_launch_of(in(known, HAPPENED), event);
    }
    if (!(old.access & (IS_PUT | IS_NONBLOCKING)))
        return moment.follows(event,
                              old.access & WRITES && touch.access & READS ? VISIBLE : HAPPENED);
    const bool is_same_call = event.key == moment.event.key && event.time == moment.event.time;
    const bool are_in_line =
        touch.access & IS_REMOTE && !((old.access | touch.access) & IS_NONBLOCKING);
    return is_same_call || has_landed(event, old.access, known, touch.pe, is_strict) ||
           (are_in_line && is_fenced_behind(moment, event));
}

// The earliest of a flag's recent updates that was made after an event.
INLINE Update *update_following(const Flag *flag, Event event) {
    Update *found = nullptr, *update = flag->last();
    for (int n = 0; update && n < kWeighedUpdates; ++n, update = update->previous())
        if (update->moment.event.time >= event.time ||
            block_key(update->moment.event.key) != block_key(event.key))
            found = update->moment.follows(event, HAPPENED) ? update : found;
    return found;
}

// This PE has read a flag that was set after the old access. Either the wait did not need that
// update, or the update did not pass the access on.
INLINE bool blame_a_flag(Finding &finding, const Record &old, const Touch &touch) {
    for (const Reading &reading : this_pe()->readings) {
        Update *update =
            reading.flag ? update_following((Flag *)reading.flag, old.event()) : nullptr;
        if (!update) continue;
        const u64 key = touch.moment.event.key;
        const Known news =
            received(carried_by(update), key, distance_between(update->moment.event.key, key));
        const bool would_do = is_before(old, touch, combined(touch.moment.known, news));
        const bool came_first = touch.moment.follows(old.event(), HAPPENED);
        finding.cause_site = reading.site;
        if (old.access & OVERWRITES_UNREAD && !came_first) {
            finding.cause = REUSED;
        } else if (reading.is_stale && !came_first) {
            finding.cause = STALE_FLAG;
        } else if (would_do) {
            finding.cause = old.access & WRITES ? WAIT_ENDS_EARLY : REUSED;
        } else if (old.access & (IS_PUT | IS_NONBLOCKING)) {
            return false;
        } else {
            const bool has_fence = covers(in(update->moment.known, RELEASED), old.event());
            finding.cause = has_fence ? NARROW_FENCE : UNRELEASED;
        }
        return true;
    }
    return false;
}

// `was_filled` tells whether the writer's PE has written this word before.
OUTLINE void find_cause(Finding &finding, const Record &old, const Touch &touch, bool was_filled) {
    const bool came_first = touch.moment.follows(old.event(), HAPPENED);
    const bool is_in_flight = old.access & (IS_PUT | IS_NONBLOCKING);
    if (old.access & IS_ASYNC) {
        finding.cause = UNFINISHED_COPY;
    } else if ((old.access & touch.access & IS_ATOMIC || (old.access | touch.access) & IS_POLL) &&
               !are_in_scope(old, touch)) {
        finding.cause = NARROW_ATOMIC;
    } else if (came_first && is_in_flight) {
        const bool was_fenced = covers(in(touch.moment.known, FENCED), old.event());
        finding.cause = was_fenced ? INCOMPLETE : UNFENCED;
    } else if (old.access & FOLLOWS_STALE_WAIT) {
        finding.cause = STALE_FLAG;
    } else if (!blame_a_flag(finding, old, touch)) {
        const bool overwrites_input = !(old.access & WRITES) && was_filled;
        finding.cause = came_first ? UNRELEASED : overwrites_input ? REUSED : UNORDERED;
    }
}
