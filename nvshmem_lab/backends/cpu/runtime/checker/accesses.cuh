// Checks an access against those before it: for races, and for bytes that nothing has written.
#pragma once
#include "causes.cuh"

// Enough unordered readers to stand for a million: when there are more, the most alike go.
constexpr int kMostReaders = 4;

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

// The two are ordered, but perhaps only by what today's GPUs forgive.
OUTLINE void check_ordered_pair(const Record &old, const Touch &touch, const char *word,
                                u32 marks) {
    const Known known = touch.moment.known, inherited = (Known)nvlab_block()->grid->inherited;
    const Event event = old.event();
    if (touch.access & IS_READ_ONLY) {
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

// Stacks are reused, and what their last owner did there is nothing to this one.
INLINE bool is_stale(const Record &old, const Touch &touch) {
    return touch.address >> SLOT_SHIFT == LOCAL_SLOT && old.event().key != touch.moment.event.key;
}

// The commonest case of `is_before`, which is worth no call.
INLINE bool is_plainly_before(const Record &old, const Touch &touch) {
    return !(old.access & (IS_PUT | IS_NONBLOCKING | IS_ASYNC)) &&
           touch.moment.shares_barrier_with(old.event());
}

INLINE bool holds_pattern(const char *host) {
    return *(const u32 *)((u64)host & ~3ull) == UNWRITTEN;
}

// `unwritten` are the word's bytes that nothing has written. It returns the marks for its record.
INLINE u32 check_unwritten(u32 *list, u32 bytes, u32 unwritten, const Touch &touch,
                           const char *word) {
    const u32 access = touch.access;
    if (access & IS_USED ? bytes & unwritten : access & IS_PARTLY_USED && !(bytes & ~unwritten)) {
        note_unwritten(touch, word);
    } else if (access & READS && bytes & unwritten) {
        checker()->has_copied_unwritten = true;
    }
    const u32 left = access & WRITES ? unwritten & ~bytes : unwritten;
    if (left) push_record(list, {}, 0, left, kUnwrittenRecord);
    return left != unwritten ? INITIALISES : 0;
}

INLINE void touch_word(const Touch &touch, const char *word, u32 bytes, Finding **tentative) {
    u32 *const list = list_for(word);
    const u32 access = touch.access;
    const bool is_exclusive = access & WRITES && !(access & IS_ATOMIC);
    u32 unwritten = !*list && touch.may_be_unwritten && holds_pattern(word) ? 15 : 0;
    u32 marks = access & WRITES ? nvlab_thread()->lock_mark : nvlab_block()->follows_stale_wait;
    u32 *most_alike = nullptr;
    u64 least_distance = ~0ull;
    int peers = 0;
    // Records are newest first, so these tell what came after the one at hand.
    bool was_read = false, was_observed = false;
    for (u32 *link = list; *link;) {
        Record &old = *linked<Record>(*link);
        const u32 theirs = old.access;
        const bool is_covered = !(old.bytes & ~bytes);
        bool is_obsolete = false;
        if (theirs == kFlagRecord) {
            is_obsolete = is_covered && is_exclusive && !(access & IS_PUT);
        } else if (theirs == kUnwrittenRecord) {
            unwritten |= old.bytes;
            is_obsolete = true;
        } else if (is_stale(old, touch)) {
            is_obsolete = true;
        } else {
            if ((theirs | access) & WRITES && old.bytes & bytes) {
                if (theirs & MAY_COPY_UNWRITTEN && holds_pattern(word)) unwritten |= old.bytes;
                const Relation relation = relation_of(old, touch);
                const bool was_seen = was_observed && (theirs & (WRITES | IS_ATOMIC | IS_PUT)) ==
                                                          (WRITES | IS_ATOMIC);
                if (relation == INDEPENDENT) {
                    // A wait that can come before the first store can see what was there.
                    if (theirs & INITIALISES && access & IS_POLL &&
                        !is_before(old, touch, touch.moment.known))
                        note_unwritten(touch, word);
                } else if (was_seen && !(access & IS_ATOMIC)) {
                    is_obsolete = is_covered && is_exclusive;
                } else if (is_plainly_before(old, touch) ||
                           is_before(old, touch, touch.moment.known)) {
                    if (touch.moment.known || (theirs | access) & IS_READ_ONLY)
                        check_ordered_pair(old, touch, word, marks);
                    is_obsolete =
                        is_covered && access & WRITES && (is_exclusive || access & IS_VOLATILE);
                    if (theirs & WRITES && !was_read) marks |= OVERWRITES_UNREAD;
                } else {
                    note_race(old, touch, word, relation == CONFLICTS ? nullptr : tentative);
                    is_obsolete = is_covered && is_exclusive;
                }
                if (theirs & READS) {
                    was_read = true;
                    was_observed |=
                        theirs & OBSERVES && touch.moment.follows(old.event(), HAPPENED);
                    if (old.event().key == touch.moment.event.key) marks &= ~(3 * LOCK_MARK);
                }
            } else if (theirs & OBSERVES) {
                was_observed |= old.bytes & bytes && touch.moment.follows(old.event(), HAPPENED);
            }
            if (!is_obsolete && is_covered && !((theirs ^ access) & RECORDED)) {
                const Event event = old.event();
                const u64 distance = event.key ^ touch.moment.event.key;
                const bool is_of_earlier_launch =
                    !(distance >> KEY_STREAM_SHIFT) && old.block < nvlab_block()->grid->first_block;
                is_obsolete = is_of_earlier_launch || touch.moment.shares_barrier_with(event);
                if (!is_obsolete && (++peers, distance < least_distance))
                    least_distance = distance, most_alike = link;
            }
        }
        if (is_obsolete) {
            unlink(link);
        } else {
            link = &old.next;
        }
    }
    if (peers >= kMostReaders) unlink(most_alike);
    if (unwritten) marks |= check_unwritten(list, bytes, unwritten, touch, word);
    if (!(access & WRITES)) {
        marks &= FOLLOWS_STALE_WAIT;
    } else if (checker()->has_copied_unwritten) {
        marks |= MAY_COPY_UNWRITTEN;
    }
    push_record(list, touch.moment.event, touch.site, bytes, (access & RECORDED) | marks);
}

OUTLINE void check_touch(const Touch &touch) {
    Checker *state = checker();
    Finding *tentative = nullptr;
    const char *end = touch.host + touch.nbytes;
#pragma unroll 1
    for (const char *word = touch.host; word < end; word += 4 - (u64)word % 4) {
        if (state->used > state->limit) fail(CHECKER_FULL);
        touch_word(touch, word, bytes_of_word(word, end - word), &tentative);
    }
    if (!tentative) return;
    Flag *flag = flag_at(touch.host);
    if (!flag) flag = make_flag(touch.host);
    flag->unless_polled = link_to(tentative);
    tentative->identity = link_to(flag);
    tentative->next = state->tentative_findings;
    state->tentative_findings = tentative;
}

INLINE void check_access(const Region &region, u64 address, u64 nbytes, u32 access, int pe) {
    Checker *state = checker();
    const u64 slot = address >> SLOT_SHIFT;
    // Only a non-blocking call can race with a thread on its own stack.
    state->watches_stacks |= slot == LOCAL_SLOT && access & IS_NONBLOCKING;
    if (access & IS_UNSEEN || slot == PARAMETER_SLOT ||
        (slot == LOCAL_SLOT && !state->watches_stacks))
        return;
    const char *host = region.host + (address - region.base);
    check_touch({now(), host, address, nbytes, access, nvlab_thread()->site, pe,
                 region.may_be_unwritten != 0});
}

// For a write that NVSHMEM's manual allows at this moment, and no reduction makes so soon.
OUTLINE void check_is_ready_for(const Touch &touch) {
    const char *end = touch.host + touch.nbytes;
#pragma unroll 1
    for (const char *word = touch.host; word < end; word += 4 - (u64)word % 4)
        for (u32 link = *list_for(word); link; link = linked<Record>(link)->next) {
            const Record &old = *linked<Record>(link);
            if (old.access & (READS | WRITES) && old.bytes & bytes_of_word(word, end - word) &&
                !is_before(old, touch, touch.moment.known))
                note_pair(BUSY_DESTINATION, old, touch, word);
        }
}

// At the end it is known which words were flags.
INLINE void settle_tentative_findings() {
    Finding *oldest = nullptr;
    while (Finding *finding = checker()->tentative_findings) {
        checker()->tentative_findings = finding->next;
        finding->next = oldest;
        oldest = finding;
    }
    for (; oldest; oldest = oldest->next)
        if (!linked<Flag>(oldest->identity)->is_polled) note(*oldest);
}
