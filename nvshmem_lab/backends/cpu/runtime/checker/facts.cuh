// Sets of facts of the form "what this thread, warp or block did up to this time".
//
// They are vector clocks over millions of threads, so they are sparse and never change: Patricia
// tries that share their subtrees. Joining two costs only as much as they differ.
#pragma once
#include "../host.cuh"

INLINE Checker *checker() { return this_pe()->checker; }

// Zeroed, and never freed. There is room to spare past the limit, for whoever notices it later.
OUTLINE void *allocate(u64 nbytes) {
    Checker *state = checker();
    char *memory = state->memory + state->used;
    state->used += (nbytes + 7) / 8 * 8;
    return memory;
}

struct Node {
    u64 key;  // of a leaf; for a branch, what its keys have in common above `bit`
    u64 bit;  // 0 for a leaf
    union {
        const Node *child[2];
        u32 time;
    };
};
using VectorClock = const Node *;

INLINE u64 above(u64 key, u64 bit) { return key & ~(2 * bit - 1); }
INLINE bool spans(VectorClock branch, u64 key) { return above(key, branch->bit) == branch->key; }

INLINE VectorClock fact(u64 key, u32 time) {
    Node *leaf = (Node *)allocate(3 * sizeof(u64));
    leaf->key = key;
    leaf->time = time;
    return leaf;
}

INLINE VectorClock branch(u64 key, u64 bit, VectorClock low, VectorClock high) {
    Node *node = (Node *)allocate(sizeof(Node));
    *node = {above(key, bit), bit, {{low, high}}};
    return node;
}

// 0 if nothing is known.
INLINE u32 time_of(VectorClock facts, u64 key) {
    while (facts && facts->bit) facts = facts->child[(key & facts->bit) != 0];
    return facts && facts->key == key ? facts->time : 0;
}

OUTLINE VectorClock join(VectorClock a, VectorClock b) {
    if (a == b || !a || !b) return a ? a : b;
    if (a->bit < b->bit) return join(b, a);
    if (!a->bit && a->key == b->key) return a->time >= b->time ? a : b;
    if (!a->bit || !spans(a, b->key)) {
        const u64 bit = 1ull << (63 - __clzll(a->key ^ b->key));
        return a->key & bit ? branch(a->key, bit, b, a) : branch(a->key, bit, a, b);
    }
    const bool is_level = a->bit == b->bit, is_high = b->key & a->bit;
    const VectorClock low = join(a->child[0], is_level ? b->child[0] : is_high ? nullptr : b);
    const VectorClock high = join(a->child[1], is_level ? b->child[1] : is_high ? b : nullptr);
    if (low == a->child[0] && high == a->child[1]) return a;
    if (is_level && low == b->child[0] && high == b->child[1]) return b;
    return branch(a->key, a->bit, low, high);
}

// A key is [PE][block: 32 bits][member: 11 bits]. A member is a thread, a warp or the whole block.
constexpr u64 kBlockShift = 11, kPeShift = 43, kFirstWarp = 1024, kWholeBlock = 2047;

INLINE u64 block_key(u64 key) { return key | kWholeBlock; }
INLINE u64 warp_key(u64 key) {
    return (key & ~kWholeBlock) | (kFirstWarp + (key & kWholeBlock) / 32);
}
INLINE int pe_of(u64 key) { return key >> kPeShift; }

INLINE VectorClock about_pe(VectorClock facts, int pe) {
    const u64 key = (u64)pe << kPeShift;
    while (facts && facts->bit >> kPeShift) facts = facts->child[(key & facts->bit) != 0];
    return facts && pe_of(facts->key) == pe ? facts : nullptr;
}

// One thing that a thread did. Each block has a clock, which ticks whenever one of them tells
// others.
struct Event {
    u64 key;
    u32 time;
};

OUTLINE bool covers(VectorClock facts, Event event) {
    return facts && (time_of(facts, block_key(event.key)) >= event.time ||
                     time_of(facts, event.key) >= event.time ||
                     time_of(facts, warp_key(event.key)) >= event.time);
}
