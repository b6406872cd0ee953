// mbarriers: each counts arrivals and bytes, and starts its next phase when both are in.
#pragma once
#include "../memory.cuh"

// Its eight bytes of shared memory. worker/reports.py reads them too.
struct Mbarrier {
    long long bytes : 21;
    u64 pending : 20, expected : 20, mark : 2, parity : 1;
};

// Neither zeros nor unwritten memory have it.
constexpr u64 kInitialised = 1;
constexpr u32 kMostArrivals = (1 << 20) - 1;

INLINE u64 bits_of(Mbarrier state) { return __builtin_bit_cast(u64, state); }
INLINE Mbarrier mbarrier_from(u64 bits) { return __builtin_bit_cast(Mbarrier, bits); }

// For the checker: what the phase under way has been told, and what all the earlier ones were.
struct MbarrierHistory {
    MbarrierHistory *next;
    const char *host;
    Known arriving, completed;
    void *arriving_copies, *completed_copies;
    // The bytes of the copies that have been held back since this turn of the cluster.
    int held_bytes;
    u64 held_since;
    Known held_news;
};

OUTLINE MbarrierHistory &history_of(const char *host) {
    MbarrierHistory *&first = (MbarrierHistory *&)nvlab_block()->cluster->mbarriers;
    for (MbarrierHistory *each = first; each; each = each->next)
        if (each->host == host) return *each;
    MbarrierHistory *made = make<MbarrierHistory>();
    *made = {first, host};
    return *(first = made);
}

OUTLINE char *mbarrier_at(u64 address, u32 access) {
    if (address >> SLOT_SHIFT != SHARED_SLOT) fail(NOT_AN_MBARRIER, 0, address);
    char *host = here(address, 8, 8, access | IS_ATOMIC);
    if (mbarrier_from(load_bits(host, 8)).mark != kInitialised) fail(NOT_AN_MBARRIER, 0, address);
    return host;
}

// Whoever sees this phase complete learns the `news`. Returns the state before.
OUTLINE u64 update_mbarrier(char *host, u64 address, u32 arrivals, int bytes, Known news) {
    const u64 before = load_bits(host, 8);
    Mbarrier state = mbarrier_from(before);
    if (arrivals > state.pending) fail(TOO_MANY_ARRIVALS, state.pending, address);
    state.pending -= arrivals;
    state.bytes += bytes;
    const bool is_complete = !state.pending && !state.bytes;
    if (is_complete) {
        state.pending = state.expected;
        state.parity ^= 1;
    }
    store_bits(host, 8, bits_of(state));
    if (CHECKED) {
        MbarrierHistory &history = history_of(host);
        history.arriving = combined(history.arriving, news);
        if (is_complete) {
            history.completed = history.arriving;
            land_copies(history.completed_copies);
            history.completed_copies = history.arriving_copies;
            history.arriving_copies = nullptr;
        }
    }
    return before;
}

// A check holds a copy back for a turn. Otherwise a thread that runs ahead could complete the next
// phase before the others have seen this one, and their race would only show as a hang.
INLINE void count_copied_bytes(char *host, u64 address, int bytes, Known news) {
    if (!CHECKED || !bytes) return (void)update_mbarrier(host, address, 0, -bytes, news);
    MbarrierHistory &history = history_of(host);
    if (!history.held_bytes) history.held_since = nvlab_block()->cluster->turns;
    history.held_bytes += bytes;
    history.held_news = combined(history.held_news, news);
    this_pe()->has_progressed = true;
}

OUTLINE void count_held_bytes(char *host, u64 address) {
    MbarrierHistory &history = history_of(host);
    if (!history.held_bytes || history.held_since == nvlab_block()->cluster->turns) return;
    update_mbarrier(host, address, 0, -history.held_bytes, history.held_news);
    history.held_bytes = 0;
    history.held_news = nullptr;
}

// In each of these, `unseen` is IS_UNSEEN if the check leaves shared memory out, and else 0.

ENTRY(void, mbarrier_init)(u64 unseen, u64 address, u32 count) {
    if (address >> SLOT_SHIFT != SHARED_SLOT) fail(NOT_AN_MBARRIER, 0, address);
    if (count - 1 >= kMostArrivals) fail(BAD_ARRIVAL_COUNT, count);
    char *host = here(address, 8, 8, WRITES | unseen);
    store_bits(host, 8, bits_of({0, count, count, kInitialised, 0}));
    if (CHECKED) history_of(host) = {history_of(host).next, host};
}

// Threads may still be leaving their last wait, so this is no plain write.
ENTRY(void, mbarrier_invalidate)(u64 unseen, u64 address) {
    store_bits(mbarrier_at(address, READS | WRITES | unseen), 8, 0);
}

ENTRY(
    u64,
    mbarrier_arrive)(u64 unseen, u64 address, u32 arrivals, int bytes, u32 drops, u32 is_relaxed) {
    char *host = mbarrier_at(address, READS | WRITES | unseen);
    if (drops) {
        Mbarrier state = mbarrier_from(load_bits(host, 8));
        state.expected -= arrivals;
        store_bits(host, 8, bits_of(state));
    }
    return update_mbarrier(host, address, arrivals, bytes, CHECKED ? told(is_relaxed) : nullptr);
}

ENTRY(u64, mbarrier_test)(u64 unseen, u64 address, u32 parity) {
    char *host = mbarrier_at(address, READS | unseen);
    if (CHECKED) count_held_bytes(host, address);
    if (mbarrier_from(load_bits(host, 8)).parity == (parity & 1)) return false;
    nvlab_thread()->request = NOTHING;
    if (CHECKED) {
        land_copies(history_of(host).completed_copies);
        learn(history_of(host).completed);
    }
    return true;
}

// The thread's cp.async copies so far arrive together.
ENTRY(void, mbarrier_arrive_after_copies)(u64 unseen, u64 address, u32 arrivals) {
    char *host = mbarrier_at(address, READS | WRITES | unseen);
    VectorClock tickets = nullptr;
    if (CHECKED) {
        for (Pending *copy = (Pending *)self()->copies; copy && !copy->has_mbarrier;
             copy = copy->next) {
            if (checker()->is_late) finish_copy(copy->to, copy->from, copy->operand, copy->nbytes);
            copy->has_mbarrier = true;
            tickets = join(tickets, fact(ticket(copy->moment.event), 1));
        }
    }
    update_mbarrier(host, address, arrivals, 0, CHECKED ? vouching(tickets) : nullptr);
}
