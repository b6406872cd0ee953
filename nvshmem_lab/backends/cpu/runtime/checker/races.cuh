// What is wrong with a pair of accesses to one word, if anything is.
#pragma once
#include "causes.cuh"

enum Relation { INDEPENDENT, CONFLICTS_UNLESS_POLLED, CONFLICTS };

// Volatile words, and those that many puts give one value, are data unless a thread polls them.
INLINE Relation relation_of(const Record &old, const Touch &touch) {
    const u32 a = old.access, b = touch.access, either = a | b;
    const u32 writer = a & WRITES ? a : b, other = a & WRITES ? b : a;
    // To wait for a flag that a put sets is how NVSHMEM is meant to be used.
    const bool awaits_put = writer & IS_PUT && other & IS_ATOMIC && !(other & WRITES);
    if (!(a & b & IS_ATOMIC) && !awaits_put)
        return b & REPEATS && a & IS_PUT ? CONFLICTS_UNLESS_POLLED : CONFLICTS;
    if (!are_in_scope(old, touch)) return CONFLICTS;
    return either & IS_VOLATILE && !(either & IS_POLL) ? CONFLICTS_UNLESS_POLLED : INDEPENDENT;
}

INLINE Finding finding_about(Problem problem, const Touch &touch, const char *word) {
    Finding finding{};
    finding.problem = problem;
    finding.party = {touch.moment.event.key, touch.site, touch.access};
    finding.address = touch.address + (word - touch.host);
    finding.nbytes = touch.nbytes == 8 ? 8 : min(touch.nbytes, 4ull);
    finding.pe = touch.pe;
    return finding;
}

OUTLINE void note_unwritten(const Touch &touch, const char *word) {
    note(finding_about(UNINITIALISED, touch, word));
}

OUTLINE void note_pair(Problem problem, const Record &old, const Touch &touch, const char *word) {
    Finding finding = finding_about(problem, touch, word);
    finding.other = old.party();
    if (problem == NO_ACQUIRE) finding.cause_site = touch.moment.known->flag_site;
    note(finding);
}

INLINE bool holds_write_from(const char *word, int pe) {
    for (u32 link = *list_for(word); link; link = linked<Record>(link)->next)
        if (linked<Record>(link)->access & WRITES && pe_of(linked<Record>(link)->event().key) == pe)
            return true;
    return false;
}

// A race that is `tentative` goes there, for the caller to attach to the word's flag.
OUTLINE void note_race(const Record &old, const Touch &touch, const char *word,
                       Finding **tentative) {
    Finding finding = finding_about(RACE, touch, word);
    finding.other = old.party();
    if (tentative) {
        const Flag *flag = flag_at(touch.host);
        if (*tentative || (flag && (flag->is_polled || flag->unless_polled))) return;
    }
    if (!is_new(finding)) return;
    find_cause(finding, old, touch, holds_write_from(word, pe_of(touch.moment.event.key)));
    if (!tentative) return note(finding);
    *(*tentative = make<Finding>()) = finding;
}

// The async proxy sees an ordinary store of the same kernel only after a proxy fence.
INLINE void check_proxy_fence(const Record &old, const Touch &touch, const char *word) {
    const bool is_ordinary =
        !(old.access & WAS_ASYNC_PROXY) && (old.access & kAsyncProxy) != kAsyncProxy;
    if (!is_ordinary || !(old.access & WRITES) || !(touch.access & READS)) return;
    const bool is_shared = touch.address >> SLOT_SHIFT == SHARED_SLOT;
    const Known known = touch.moment.known;
    if (covers(in(known, is_shared ? PROXIED_SHARED : PROXIED_GLOBAL), old.event()) ||
        covers_launch_of(in(known, HAPPENED), old.event()))
        return;
    // A put may have been issued long before it landed, so any fence is taken to be in time.
    const bool is_put = old.access & (IS_PUT | IS_NONBLOCKING | IS_ASYNC);
    if (is_put && in(known, is_shared ? PROXIED_SHARED : PROXIED_GLOBAL)) return;
    note_pair(is_shared ? NO_PROXY_FENCE : NO_GLOBAL_PROXY_FENCE, old, touch, word);
}

// The two are ordered, but perhaps only by what today's GPUs forgive.
OUTLINE void check_ordered_pair(const Record &old, const Touch &touch, const char *word,
                                u32 marks) {
    const Known known = touch.moment.known, inherited = (Known)nvlab_block()->grid->inherited;
    const Event event = old.event();
    if (in(known, COMPLETE_BY_HOST) && !is_before(old, touch, known, true)) {
        note_pair(HOST_COMPLETION, old, touch, word);
    } else if ((touch.access & kAsyncProxy) == kAsyncProxy) {
        check_proxy_fence(old, touch, word);
    } else if (touch.access & IS_READ_ONLY) {
        const bool is_in_flight = old.access & (IS_PUT | IS_NONBLOCKING);
        if (is_in_flight ? !has_landed(event, old.access, inherited, touch.pe)
                         : !covers(in(inherited, VISIBLE), event))
            note_pair(CHANGING_READ_ONLY, old, touch, word);
    } else if (old.access & IS_READ_ONLY) {
        if (!covers_launch_of(in(known, HAPPENED), event))
            note_pair(CHANGING_READ_ONLY, old, touch, word);
    } else if (touch.access & USES_L1) {
        if (known && known->lacks_acquire && !is_before(old, touch, known->acquired))
            note_pair(NO_ACQUIRE, old, touch, word);
    } else if (old.access & touch.access & WRITES && !touch.moment.shares_barrier_with(event) &&
               !covers(in(inherited, HAPPENED), event)) {
        // Either could have had the lock first, so both must have acquired it.
        const u32 reach = (distance_between(event.key, touch.moment.event.key) + 1) * LOCK_MARK;
        const u32 theirs = old.access & 3 * LOCK_MARK, ours = marks & 3 * LOCK_MARK;
        if ((theirs && theirs <= reach) || (ours && ours <= reach))
            note_pair(UNACQUIRED_LOCK, old, touch, word);
    }
}

enum Verdict { CONCURRENT, ORDERED, RACING };

// Notes whatever is wrong with two accesses of which one writes. `was_observed` tells whether this
// thread follows an atomic read of the word that came after the old access.
OUTLINE Verdict judge(const Record &old, const Touch &touch, const char *word, u32 marks,
                      bool was_observed, Finding **tentative) {
    const Known known = touch.moment.known;
    const Relation relation = relation_of(old, touch);
    if (relation == INDEPENDENT) {
        // A read that can come before the first store can see what was there.
        if (old.access & INITIALISES && touch.access & (IS_POLL | IS_USED) &&
            !is_before(old, touch, known))
            note_unwritten(touch, word);
        return CONCURRENT;
    }
    const bool is_own_atomic = (old.access & (WRITES | IS_ATOMIC | IS_PUT)) == (WRITES | IS_ATOMIC);
    if (was_observed && is_own_atomic && !(touch.access & IS_ATOMIC)) return ORDERED;
    if (is_before(old, touch, known)) {
        if (known || (old.access | touch.access) & (IS_READ_ONLY | IS_ASYNC))
            check_ordered_pair(old, touch, word, marks);
        return ORDERED;
    }
    note_race(old, touch, word, relation == CONFLICTS ? nullptr : tentative);
    return RACING;
}
