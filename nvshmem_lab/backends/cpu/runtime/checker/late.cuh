// Late delivery: a transfer lands only when the model says that it must, or a thread polls for it.
#pragma once
#include "../atomics.cuh"
#include "pending.cuh"

// Of one PE. Past this many, the oldest lands.
constexpr u32 kMostInFlight = 1024;

INLINE bool is_late() { return CHECKED && checker()->is_late; }

// Puts and atomics are the same to a flag whether they land at once or late.
OUTLINE u64 land_atomic(Variant variant, char *place, u64 first, u64 second, int pe, u32 access,
                        const Moment &moment, u32 site) {
    const u64 old = apply_atomic(variant, place, first, second);
    if (access & WRITES)
        check_update(place, pe, access, moment, site, old, load_bits(place, variant.size()));
    return old;
}

// A put of one scalar may be what another PE is waiting for.
INLINE bool is_scalar(const char *to, u64 nbytes) {
    return (nbytes == 1 || nbytes == 2 || nbytes == 4 || nbytes == 8) && (u64)to % nbytes == 0;
}

OUTLINE void land_put(char *to, const char *from, u64 nbytes, int pe, const Moment &moment,
                      u32 site) {
    const u64 before = is_scalar(to, nbytes) ? load_bits(to, nbytes) : 0;
    copy(to, from, nbytes);
    const u32 access = WRITES | IS_PUT | IS_REMOTE | OVERWRITES | (nbytes == 8 ? IS_WIDE : 0);
    if (is_scalar(to, nbytes))
        check_update(to, pe, access, moment, site, before, load_bits(to, nbytes));
}

// A PE's transfers are listed newest first.
INLINE Pending **in_flight(Pe *pe) { return (Pending **)&pe->in_flight; }

OUTLINE void land_alone(Pe *pe, Pending *transfer) {
    const Pending &t = *transfer;
    if (t.access & IS_ATOMIC) {
        land_atomic({t.variant}, t.to, t.operand, 0, t.pe, t.access, t.moment, t.site);
    } else if (t.access & IS_PUT) {
        land_put(t.to, t.from, t.nbytes, t.pe, t.moment, t.site);
    } else {
        copy(t.to, t.from, t.nbytes);
    }
    Pending **link = in_flight(pe);
    while (*link != transfer) link = &(*link)->next;
    remove_pending(link);
    --pe->in_flight_count;
    this_pe()->has_progressed = true;
}

// Lands, oldest first, what a fence or a put-with-signal keeps ahead of a later call to `target`.
OUTLINE void land_ahead_of(Pe *pe, Pending *from, const Moment &later, int target) {
    while (from && !(from->access & IS_PUT && from->pe == target &&
                     (is_fenced_behind(later, from->moment.event) ||
                      ticket(from->moment.event) == ticket(later.event))))
        from = from->next;
    if (!from) return;
    land_ahead_of(pe, from->next, later, target);
    land_alone(pe, from);
}

INLINE void land(Pe *pe, Pending *transfer) {
    if (transfer->access & IS_PUT)
        land_ahead_of(pe, transfer->next, transfer->moment, transfer->pe);
    land_alone(pe, transfer);
}

// Newest first, which is as far out of order as they can be.
template <class Test> INLINE void land_those(Pe *pe, Test must_land) {
    for (Pending **link = in_flight(pe); Pending *transfer = *link;) {
        if (must_land(*transfer)) {
            land(pe, transfer);
        } else {
            link = &transfer->next;
        }
    }
}

OUTLINE void land_all(Pe *pe) {
    land_those(pe, [](const Pending &) { return true; });
}

OUTLINE void land_for_quiet() {
    const Moment moment = now();
    land_those(this_pe(),
               [&](const Pending &each) { return moment.follows(each.moment.event, HAPPENED); });
}

// For a call that takes effect at once, or a kernel's own store to a flag.
INLINE void land_before_access(int target) {
    if (is_late()) land_ahead_of(this_pe(), *in_flight(this_pe()), now(), target);
}

// A PE's atomics on one word keep their order.
OUTLINE void land_atomics_on(const char *place) {
    land_those(this_pe(),
               [&](const Pending &each) { return each.access & IS_ATOMIC && each.to == place; });
}

// A blocking put has taken a copy of its source by the time that it returns.
OUTLINE Pending *postpone(char *to, const char *from, u64 nbytes, int pe, u32 access) {
    Pe *own = this_pe();
    if (own->in_flight_count == kMostInFlight) {
        Pending *oldest = *in_flight(own);
        while (oldest->next) oldest = oldest->next;
        land_alone(own, oldest);
    }
    ++own->in_flight_count;
    const bool is_copied = from && !(access & IS_NONBLOCKING);
    Pending *transfer = add_pending(own->in_flight, is_copied ? nbytes : 0);
    if (is_copied) host(own->move, (u64)transfer->bytes(), (u64)from, nbytes);
    transfer->to = to;
    transfer->from = is_copied ? transfer->bytes() : from;
    transfer->nbytes = nbytes;
    transfer->pe = pe;
    transfer->access = access;
    return transfer;
}

// If a thread polls this word for a second pass, one of the transfers to it lands.
OUTLINE void land_awaited(const char *host, u64 nbytes) {
    Checker *state = checker();
    Pending *chosen = nullptr;
    Pe *sender = nullptr;
    u32 candidates = 0;
    bool is_due = false;
    const auto for_each_to_the_word = [&](auto visit) {
#pragma unroll 1
        for (Pe **pe = (Pe **)state->pes; pe < (Pe **)state->pes + this_pe()->pes; ++pe)
            for (Pending *each = *in_flight(*pe); each; each = each->next)
                if (each->to < host + nbytes && host < each->to + each->nbytes) visit(*pe, each);
    };
    for_each_to_the_word([&](Pe *pe, Pending *each) {
        is_due |= each->awaited_at && each->awaited_at < state->passes;
        if (!each->awaited_at) each->awaited_at = state->passes;
        if (!random_below(++candidates)) chosen = each, sender = pe;
    });
    if (!is_due) return;
    land(sender, chosen);
    for_each_to_the_word([](Pe *, Pending *each) { each->awaited_at = 0; });
}
