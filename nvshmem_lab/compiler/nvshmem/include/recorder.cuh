// Writes a PE's trace, on either backend. compiler/ptx/recording.py puts in the calls that lead
// here, and runtime/launch/trace_log.py has the host's view of these structures.
#pragma once

namespace recorder {

typedef unsigned int u32;
typedef unsigned long long u64;

// Times are in nanoseconds. `repeats` counts the polls that the event stands for.
struct Event {
    u64 start, end, nbytes, block;
    u32 site, thread;
    int peer;
    u32 repeats;
};

// After it come a row of tallies for each site, and then room for `capacity` events. A row holds
// the number of calls, and then the bytes for each peer. Unlike the events, they cannot overflow.
struct Log {
    u64 started, count, capacity;
    u32 sites, pes;

    __device__ u64 *row(u32 index) { return (u64 *)(this + 1) + (u64)index * (1 + pes); }
    __device__ Event *events() { return (Event *)row(sites); }
};

// Sites count from 1, and `group` threads make the call together. `peer` and `team` are -1 where
// the call has none. A poll passes its thread's last ticket as `previous`, and any other call 0.
struct Call {
    u32 site, group;
    u64 start, nbytes;
    int peer, team;
    u64 previous;
};

// A `Backend` has the static functions now(), block(), thread(), team_size(team) and
// member(team, rank). The last gives a PE's number.
template <class Backend> struct Recorder {
    Log *log;

    __device__ void begin() const {
        if (!Backend::thread() && !Backend::block()) log->started = Backend::now();
    }

    // Runs once the call has returned, so its PE and team are valid. The ticket that it returns
    // is the site and the event's index, in 32 bits each.
    __device__ u64 record(const Call &call) const {
        if (Backend::thread() & (call.group - 1)) return 0;
        const u64 end = Backend::now();
        if (call.previous >> 32 != call.site) return (u64)call.site << 32 | append(call, end);
        if ((u32)call.previous < log->capacity) {
            Event &event = log->events()[(u32)call.previous];
            event.end = end;
            event.repeats += event.repeats != ~0u;
        }
        return call.previous;
    }

    __device__ u64 append(const Call &call, u64 end) const {
        const bool is_root = call.team >= 0 && call.peer >= 0;
        const int peer = is_root ? Backend::member(call.team, call.peer) : call.peer;
        const u64 nbytes = tally(call, peer), index = atomicAdd(&log->count, 1ull);
        if (index >= log->capacity) return log->capacity;
        log->events()[index] = {call.start,        end,  nbytes, Backend::block(), call.site,
                                Backend::thread(), peer, 1};
        return index;
    }

    // A collective with no root gets `nbytes` from every member. Returns the bytes in all.
    __device__ u64 tally(const Call &call, int peer) const {
        u64 *calls = log->row(call.site - 1), *bytes = calls + 1;
        atomicAdd(calls, 1ull);
        if (!call.nbytes) return 0;
        const int peers = peer < 0 && call.team >= 0 ? Backend::team_size(call.team) : 1;
#pragma unroll 1
        for (int rank = 0; rank < peers; ++rank) {
            const u32 pe = peer < 0 && call.team >= 0 ? Backend::member(call.team, rank) : peer;
            if (pe < log->pes) atomicAdd(bytes + pe, call.nbytes);
        }
        return peers * call.nbytes;
    }
};

}  // namespace recorder
