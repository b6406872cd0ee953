// Operations that have been issued and are not over: a thread's cp.async copies and wgmmas, a
// block's bulk copies and its non-blocking calls on memory that ends with it, and a PE's transfers
// under late delivery.
#pragma once
#include "accesses.cuh"

struct Pending {
    Pending *next;
    Moment moment;
    char *to;
    const char *from;
    u64 nbytes, address;
    u64 variant, operand;  // of an atomic. A copy's `operand` is the bytes that it has to move.
    u64 awaited_at;        // the pass in which a thread first polled its target
    u32 access, site, group;
    int pe;
    bool has_mbarrier;
    u64 capacity;  // of the bytes that follow it

    __device__ char *bytes() { return (char *)(this + 1); }
};

// It comes with room for `capacity` bytes, and goes to the head of a list.
OUTLINE Pending *add_pending(void *&list, u64 capacity = 0) {
    Pending *&spare = (Pending *&)checker()->spare_pending, *pending = spare;
    if (pending && pending->capacity >= capacity) {
        capacity = pending->capacity;
        spare = pending->next;
    } else {
        if (capacity > checker()->limit - min(checker()->used, checker()->limit)) {
            checker()->used = checker()->limit + 1;
            fail(CHECKER_FULL);
        }
        pending = (Pending *)allocate(sizeof(Pending) + capacity);
    }
    *pending = {(Pending *)list, now()};
    pending->site = nvlab_thread()->site;
    pending->capacity = capacity;
    list = pending;
    return pending;
}

INLINE void remove_pending(Pending **link) {
    Pending *pending = *link;
    *link = pending->next;
    pending->next = (Pending *)checker()->spare_pending;
    checker()->spare_pending = pending;
}

INLINE void watch_until_quiet(u64 address, u32 access) {
    const u64 slot = address >> SLOT_SHIFT;
    if (slot != SHARED_SLOT && slot != LOCAL_SLOT) return;
    Pending *call = add_pending(nvlab_block()->unfinished_calls);
    call->address = address;
    call->access = access;
}

OUTLINE void drop_finished_calls(Block *block, Known known) {
    for (Pending **link = (Pending **)&block->unfinished_calls; Pending *call = *link;) {
        if (has_landed(call->moment.event, call->access, known, 0)) {
            remove_pending(link);
        } else {
            link = &call->next;
        }
    }
}

INLINE void land_copy(Pending **link) {
    if (const Pending *late = *link; late->operand) copy(late->to, late->from, late->operand);
    remove_pending(link);
}

OUTLINE void land_copies(void *&list) {
    while (list) land_copy((Pending **)&list);
}

// An asynchronous operation's accesses become this thread's own, as of now.
OUTLINE void complete_accesses(const char *host, u64 nbytes, Event event) {
#pragma unroll 1
    for (const char *word = host; word < host + nbytes; word += 4 - (u64)word % 4) {
        for (u32 link = *list_for(word); link; link = linked<Record>(link)->next) {
            Record &old = *linked<Record>(link);
            if (!(old.access & IS_ASYNC) || old.event().key != event.key || old.time != event.time)
                continue;
            old.access = (old.access & ~kAsyncProxy) | WAS_ASYNC_PROXY;
            old.time = nvlab_block()->now;
        }
    }
}

OUTLINE void note_outliving(const Block *block, void *&list) {
    while (const Pending *call = (Pending *)list) {
        Finding finding{};
        finding.problem = OUTLIVES_BLOCK;
        finding.party = {call->moment.event.key, call->site, call->access};
        finding.address = call->address;
        finding.nbytes = 1;
        finding.pe = block->pe->rank;
        note(finding);
        remove_pending((Pending **)&list);
    }
}

INLINE void check_block_ends(Block *block) {
    note_outliving(block, block->unfinished_calls);
    note_outliving(block, block->bulk_reads);
    land_copies(block->bulk_writes);
}

// cp.async fills with zeros what it does not copy.
INLINE void finish_copy(char *to, const char *from, u64 copied, u64 nbytes) {
    host(this_pe()->fill, (u64)to, 0, nbytes / 4);
    host(this_pe()->move, (u64)to, (u64)from, copied);
}

#if CHECKED
NATIVE(void, copy_async)(Block *block, Thread *, char *to, const char *from, u32 copied, u32 nbytes,
                u64 address, u32 access) {
    Pending *copy = add_pending(self()->copies);
    copy->to = to;
    copy->from = from;
    copy->nbytes = nbytes;
    copy->operand = copied;
    copy->address = address;
    copy->access = access;
    copy->group = self()->copy_groups;
    if (!checker()->is_late) finish_copy(to, from, copied, nbytes);
    tick();  // so that it has a ticket of its own
}

NATIVE(void, commit_copies)(Block *, Thread *) { ++self()->copy_groups; }

// All but the newest `left` groups end here. To other threads they are stores of this moment.
NATIVE(void, wait_for_copies)(Block *block, Thread *, u32 left) {
    for (Pending **link = (Pending **)&self()->copies; Pending *copy = *link;) {
        if (copy->group + left >= self()->copy_groups) {
            link = &copy->next;
            continue;
        }
        if (copy->has_mbarrier) {  // other threads may have seen it end already
            learn(vouching(fact(ticket(copy->moment.event), 1)));
            remove_pending(link);
            continue;
        }
        if (checker()->is_late) finish_copy(copy->to, copy->from, copy->operand, copy->nbytes);
        if (copy->access)
            check_touch({now(), copy->to, copy->address, copy->nbytes, WRITES | COMPLETES,
                         copy->site, block->pe->rank});
        remove_pending(link);
    }
}
#endif
