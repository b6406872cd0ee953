// What the runtime, the lowered kernels and Python share. layout.py reads this file, so keep to
// one enumerator or field a declaration, of the types that it knows.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// A kernel's addresses are virtual: [peer + 1: 8 bits][slot: 18 bits][offset: 36 bits]. Each slot
// holds one array, so an address tells which bounds apply. Shared and local memory have a slot
// each, divided into one window a variable.
enum Layout {
    SLOT_SHIFT = 36,
    PEER_SHIFT = 54,
    WINDOW_SHIFT = 20,
    SHARED_SLOT = 1,
    LOCAL_SLOT = 2,
    PARAMETER_SLOT = 3,
    GRID_SLOT = 4,
    FUNCTION_SLOT = 5,
    FIRST_ARRAY_SLOT = 4096,
    FIRST_MALLOC_SLOT = 65536,
    FIRST_VARIABLE_SLOT = 131072,
    SLOTS = 262144,
    SHADOW_TABLES = 32768,
    MAX_PES = 128,
    TEAMS = 20,
    BARRIERS = 16,
    STREAMS = 8,
    WORKSPACE_BYTES = 128,
    WAITERS = 8,
    CAUTIONS = 8,
};

// Why a thread is not running. A lowered function returns one, and READY if it has simply returned.
enum Status { READY, DONE, SYNC, BARRIER, PARKED, WARP, POLL, STOP };

enum Request {
    NOTHING,
    BAR_SYNC, BAR_ARRIVE, BAR_POPC, BAR_AND, BAR_OR,
    WARP_SYNC, ACTIVEMASK, ELECT, SHFL_UP, SHFL_DOWN, SHFL_BFLY, SHFL_IDX,
    VOTE_ALL, VOTE_ANY, VOTE_UNI, VOTE_BALLOT, MATCH_ANY, MATCH_ALL,
    REDUX_ADD, REDUX_MIN, REDUX_MAX, REDUX_AND, REDUX_OR, REDUX_XOR,
    SPINNING, SLEEPING, WAITING, MEETING,
};

enum Problem {
    NONE, OUT_OF_BOUNDS, MISALIGNED, NOT_SYMMETRIC, INVALID_PE, INVALID_TEAM, INVALID_SIGNAL,
    INVALID_COMPARISON, FAILED_ASSERT, TRAP, STACK_OVERFLOW, BAD_FUNCTION, BAD_FREE,
    CANCELLED, RACE, NOT_CALLED, CALLED_UNLIKE, TWO_AT_ONCE, PES_DISAGREE, CHECKER_FULL,
};

// Why a call works only between GPUs that can reach each other's memory.
enum Caution { LOCAL_OPERAND = 1, STRIDED = 2 };

enum Outcome { RUNNING, FINISHED, STOPPED, DEADLOCKED };

enum GridState { QUEUED, LIVE, ENDED };

enum Service { PRINT, MALLOC, FREE };

// An access: some of these, or'ed together. A remote one is an NVSHMEM call's on another PE's copy.
// A put is under way until a fence or a quiet, and a non-blocking one until a quiet.
enum Access {
    READS = 1, WRITES = 2, IS_ATOMIC = 4, IS_REMOTE = 8, IS_PUT = 16, IS_NONBLOCKING = 32,
};

// A primitive of the device API passes its variant as [traits][scope: 8 bits][kind: 8][size: 8].
enum Scope { THREAD_SCOPE, WARP_SCOPE, BLOCK_SCOPE };
enum Trait {
    F_NBI, F_ALL, F_ANY, F_SOME, F_VECTOR, F_FETCH, F_SET, F_SWAP, F_COMPARE, F_INC, F_ADD, F_AND,
    F_OR, F_XOR, F_MAX, F_MIN, F_SUM, F_PROD, F_BARRIER, F_TEAM, F_SYNC, F_ALLTOALL, F_FCOLLECT,
    F_POLLS,
};

struct Region {
    u64 base;
    u64 size;
    char *host;
    u64 is_symmetric;
};

struct SharedVariable {
    u32 offset;
    u32 size;
};

// It starts each thread's stack. `site` numbers a source line, and `index` the thread in its block.
struct Thread {
    u32 site;
    u32 index;
    u32 request;
    u32 mask;
    u64 a;
    u64 b;
    u64 c;
    u64 result;

    // For the checker. `call` sums up the warp or block call that the thread is in.
    u64 owner;
    void *known;
    u32 warp_time;
    u32 call;
    u64 padding;
};

struct Barrier {
    u32 arrived;
    u32 expected;
    u32 voters;
    u32 votes;
    void *pooled;
};

// Each of its threads has a `status`, the kernel's `saved` registers, and a `resume` word: where to
// go on, and in the high half the site if that is a __syncthreads() of the kernel itself. They are
// kept apart from the stacks so that a pass over the block stays in the first-level cache.
struct Block {
    struct Pe *pe;
    struct Grid *grid;
    struct Block *next;
    char *shared;
    char *stacks;
    u8 *status;
    u32 *resume;
    char *saved;
    u32 index[3];
    u32 number;
    u32 now;
    u32 barrier_time;
    Barrier barriers[BARRIERS];
};

// One operation on a stream. A wait has no `run_block`, and ends when its `awaited` has. The
// stream's `memory` holds the workspace of a grid-wide barrier, and then the resident blocks.
// A PE's blocks are numbered across its grids, and this one's begin at `first_block`.
struct Grid {
    u32 step;
    u32 stream;
    struct Grid *awaited;
    u32 size[3];
    u32 block[3];
    u32 threads;
    u32 first_block;

    void *run_block;
    u32 suspends;
    u32 dynamic_size;
    u64 stack_size;
    u64 saved_size;
    u64 shared_size;
    SharedVariable *shared_variables;
    u64 shared_count;
    char *parameters;
    u64 parameter_bytes;
    char *memory;
    u64 block_size;
    u64 most_resident;
    void *trace_log;
    u64 *span;

    u32 state;
    struct Grid *following;
    u64 blocks_made;
    u64 blocks_started;
    Block *resident;
    u64 passes_since_retiring;
};

// What the other PEs can see of one. `meetings` counts the collectives that it has entered.
struct Peer {
    u64 progress;
    u64 stalled_at;
    u32 has_ended;
    u32 has_faulted;
    u32 must_stop;
    u64 meetings[TEAMS];
    char padding[64];
};

// The other side of a race or of a mismatch. `block` counts from the PE's first.
struct Party {
    u32 pe;
    u32 block;
    u32 thread;
    u32 site;
    u32 access;
};

// One PE's last two collectives on one team.
struct CollectiveHistory {
    u64 calls;
    u64 what[2];
    void *brought[2];
    Party callers[2];
    u32 ended_at;
};

// The shadow of one GiB of the host's addresses. `number` counts those from 1, and is 0 if unused.
struct ShadowTable {
    u64 number;
    u64 link;
};

struct Checker {
    char *memory;
    u64 used;
    u64 limit;
    ShadowTable *tables;
    CollectiveHistory *histories;
    void *pes;
    u64 serial;
    u64 random;
    u32 spare;
    u32 watches_stacks;
};

struct Fault {
    u32 problem;
    u32 step;
    u32 site;
    u32 thread;
    u32 block[3];
    u32 access;
    int pe;
    u64 address;
    u64 nbytes;
    u64 value;
    Region region;
    Party earlier;
};

// Threads that wait at one line, and the first of them.
struct Waiter {
    u64 count;
    u32 step;
    u32 status;
    u32 block[3];
    u32 has_seen;
    u64 seen;
    Thread thread;
};

// A size of 0 means that there is no such team.
struct Members {
    int first;
    int stride;
    int size;
    int padding;
};

struct Pe {
    int rank;
    int pes;
    Members teams[TEAMS];
    u32 has_progressed;
    Region *regions;
    Peer *peers;
    u32 *must_stop;
    u64 heap_stride;

    Grid *grids;
    u64 grid_count;
    Grid *streams[STREAMS];

    void *yield;
    void *sleep;
    void *clock;
    void *move;
    void *service;
    char name[32];
    u32 version[3];
    u32 is_muted;
    u64 turn;

    Checker *checker;
    u32 outcome;
    u32 doubtful_site;
    u32 cautions[CAUTIONS];

    u32 is_asked_for_waiters;
    Fault fault;
    Waiter waiters[WAITERS];
};
