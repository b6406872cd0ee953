// Runs a grid's blocks, a cluster together. One cluster is resident at a time, until it turns out
// that they wait for each other.
#pragma once
#include "barriers.cuh"
#include "checker/clusters.cuh"

constexpr u64 kPassesBeforeAdmitting = 4;

INLINE u32 padded_threads(const Grid *grid) { return (grid->threads + 31) / 32 * 32; }
INLINE u64 grid_size(const Grid *grid) {
    return (u64)grid->size[0] * grid->size[1] * grid->size[2];
}

INLINE bool can_admit(const Grid *grid) {
    return grid->blocks_started < grid_size(grid) &&
           grid->blocks_made + grid->cluster_blocks <= grid->most_resident;
}

// Python has sized `block_size` to hold all this.
INLINE Block *make_block(Pe *pe, Grid *grid) {
    char *blocks = grid->memory + WORKSPACE_BYTES + SCRATCH_BYTES;
    Block *block = (Block *)(blocks + grid->blocks_made++ * grid->block_size);
    block->pe = pe;
    block->grid = grid;
    block->cluster = block;
    block->rank = 0;
    block->status = (u8 *)block + (sizeof(Block) + 63) / 64 * 64;
    block->resume = (u32 *)(block->status + padded_threads(grid));
    block->saved = (char *)(block->resume + padded_threads(grid));
    block->shared = block->saved + padded_threads(grid) * grid->saved_size;
    block->stacks = block->shared + grid->shared_size;
    // A library's kernel has no line to publish, and must not show an earlier kernel's.
#pragma unroll 1
    for (u32 index = 0; index < (grid->suspends ? grid->threads : 1); ++index)
        thread_of(block, index)->site = 0;
    return block;
}

INLINE void clear_shared_memory(Block *block) {
    if (!block->grid->uses_shared) return;
    host(block->pe->fill, (u64)block->shared, UNWRITTEN, block->grid->shared_size / 4);
    if (const u64 size = block->grid->reserved_size)
        host(block->pe->fill, (u64)block->shared, 0, size / 4);
    if (CHECKED) forget_accesses(block->shared, block->grid->shared_size);
}

// From the cluster's number in the grid, and the block's rank in that.
INLINE void place(Block *block, u64 cluster) {
    const Grid *grid = block->grid;
    u32 rank = block->rank;
    for (int axis = 0; axis < 3; ++axis) {
        const u32 width = grid->cluster[axis], clusters = grid->size[axis] / width;
        block->index[axis] = cluster % clusters * width + rank % width;
        cluster /= clusters;
        rank /= width;
    }
    const u64 row = (u64)block->index[2] * grid->size[1] + block->index[1];
    block->number = grid->first_block + row * grid->size[0] + block->index[0];
}

// For a grid with no clusters. The divisions in `place` would be much of a small block's time.
INLINE void place_next(Block *block) {
    ++block->number;
    for (int axis = 0; axis < 3 && ++block->index[axis] == block->grid->size[axis]; ++axis)
        block->index[axis] = 0;
}

OUTLINE void start(Block *block) {
    Pe *pe = block->pe;
    Grid *grid = block->grid;
    block->key = key_of(pe, grid) | (u64)block->number << KEY_BLOCK_SHIFT;
    block->region = 0;
    block->now = 1;
    block->barrier_time = block->follows_stale_wait = 0;
    block->unfinished_calls = block->bulk_reads = block->bulk_writes = block->mbarriers = nullptr;
    block->has_ended = false;
    clear_shared_memory(block);
    pe->has_progressed = true;
    if (!grid->suspends) return;
    // The statuses, and after them the points to resume at.
#pragma unroll 1
    for (u32 word = 0; word < 5 * padded_threads(grid) / 8; ++word)
        ((u64 *)block->status)[word] = 0;
#pragma unroll 1
    for (u32 index = grid->threads; index < padded_threads(grid); ++index)
        block->status[index] = DONE;
#pragma unroll 1
    for (u32 id = 0; id < BARRIERS; ++id) block->barriers[id] = {};
    if (!grid->uses_clusters) return;
    block->cluster_phase = block->cluster_counted = 0;
    block->cluster_pooled[0] = block->cluster_pooled[1] = nullptr;
#pragma unroll 1
    for (u32 index = 0; index < grid->threads; ++index)
        thread_of(block, index)->cluster_arrivals = thread_of(block, index)->cluster_waits = 0;
}

OUTLINE void start_cluster(Block *first) {
    Grid *grid = first->grid;
    const u64 turn = grid->blocks_started / grid->cluster_blocks;
    const bool is_reversed = CHECKED && grid->is_reversed;
    const u64 cluster = is_reversed ? grid_size(grid) / grid->cluster_blocks - 1 - turn : turn;
    grid->blocks_started += grid->cluster_blocks;
#pragma unroll 1
    for (u32 rank = 0; rank < grid->cluster_blocks; ++rank) {
        place(cluster_member(first, rank), cluster);
        start(cluster_member(first, rank));
    }
}

// A cluster's blocks follow each other in memory, and in the list of resident ones.
INLINE void admit(Pe *pe, Grid *grid) {
    Block *const others = grid->resident, **link = &grid->resident;
#pragma unroll 1
    for (u32 rank = 0; rank < grid->cluster_blocks; ++rank) {
        Block *block = *link = make_block(pe, grid);
        block->cluster = grid->resident;
        block->rank = rank;
        link = &block->next;
    }
    *link = others;
    start_cluster(grid->resident);
}

// The statuses that occur in a block, as a set of bits.
INLINE u32 statuses_in(const Block *block) {
    const u64 *words = (const u64 *)block->status;
    const u32 count = padded_threads(block->grid) / 8;
    const u64 alike = (u8)words[0] * kEveryByte;  // as they are after a __syncthreads()
    u64 unlike = 0;
#pragma unroll 1
    for (u32 word = 0; word < count; word += 4)
        unlike |= (words[word] ^ alike) | (words[word + 1] ^ alike) | (words[word + 2] ^ alike) |
                  (words[word + 3] ^ alike);
    if (!unlike) return 1u << (u8)alike;
    u32 seen = 0;
#pragma unroll 1
    for (u32 word = 0; word < count; ++word) {
        u64 bytes = words[word];
        const int different = bytes == (u8)bytes * kEveryByte ? 1 : 8;
#pragma unroll 1
        for (int n = 0; n < different; ++n, bytes >>= 8) seen |= 1u << (u8)bytes;
    }
    return seen;
}

INLINE void wake(Block *block, Status status) {
    u64 *words = (u64 *)block->status;
#pragma unroll 1
    for (u32 word = 0; word < padded_threads(block->grid) / 8; ++word) {
        const u64 differs =
            ((words[word] ^ kEveryByte * status) + 0x7f * kEveryByte) >> 7 & kEveryByte;
        words[word] &= differs * 0xff;
    }
}

INLINE void wake_all(Block *block) {
    u64 *words = (u64 *)block->status;
    const u32 count = padded_threads(block->grid) / 8;
#pragma unroll 1
    for (u32 word = 0; word < count; word += 4)
        words[word] = words[word + 1] = words[word + 2] = words[word + 3] = READY;
}

// True if any thread can go on.
OUTLINE bool release(Block *block, u32 seen) {
    if ((seen & ~(1 << DONE)) == 1 << SYNC && !block->barriers[0].arrived) {
        if (CHECKED) check_convergence(block, 0, block->grid->threads);
        if (CHECKED) check_full_barrier(block, 0, block->grid->threads);
        seen & 1 << DONE ? wake(block, SYNC) : wake_all(block);
        return true;
    }
    bool has_released = seen & 1 << WHOLE_WARP;
    if (has_released) wake(block, WHOLE_WARP);
    if (seen == 1 << WHOLE_WARP) return true;
    u32 live_warps = 0;
#pragma unroll 1
    for (Warp warp{block, 0}; warp.first < block->grid->threads; warp.first += 32) {
        live_warps += ~warp.with_status(DONE) != 0;
        if (seen & 1 << WARP) has_released |= release_lanes(warp);
        if (seen & (1 << SYNC | 1 << BARRIER)) has_released |= arrive(warp);
    }
    return open_full_barriers(block, live_warps) || has_released;
}

// Runs a block until it ends or has to wait for something outside of itself.
OUTLINE Outcome advance(Block *block) {
    Pe *pe = block->pe;
    Grid *grid = block->grid;
    if (fresh(*pe->must_stop)) return STOPPED;  // while its threads still show what they wait for
    if (grid->suspends) wake(block, POLL);
    while (!(u32)host(grid->run_block, (u64)block)) {
        const u32 seen = grid->suspends ? statuses_in(block) : 1 << DONE;
        if (seen == 1 << DONE) return FINISHED;
        if ((seen & ~(1 << DONE)) == 1 << POLL || !release(block, seen) || seen & 1 << POLL)
            return RUNNING;
        if (fresh(*pe->must_stop)) break;
    }
    return STOPPED;
}

INLINE void retire(Block *block) {
    block->has_ended = block->pe->has_progressed = true;
    block->grid->passes_since_retiring = 0;
    if (!CHECKED) return;
    if (block->grid->cluster_blocks > 1) check_shared_memory_is_idle(block);
    if (block->unfinished_calls || block->bulk_reads || block->bulk_writes) {
        check_block_ends(block);
        clear_shared_memory(block);  // which is what a late transfer will find there
    }
}

INLINE Outcome advance_cluster(Block *first) {
    Outcome all = FINISHED;
    if (CHECKED) ++first->turns;
#pragma unroll 1
    for (u32 rank = 0; rank < first->grid->cluster_blocks; ++rank) {
        Block *block = cluster_member(first, rank);
        if (block->has_ended) continue;
        const Outcome outcome = advance(block);
        if (outcome == STOPPED) return STOPPED;
        if (outcome == FINISHED) retire(block);
        if (outcome == RUNNING) all = RUNNING;
    }
    return all;
}

// Gives every resident block a turn. A cluster that ends hands its memory to the next.
OUTLINE Outcome run_blocks(Pe *pe, Grid *grid) {
    const bool is_held_up = ++grid->passes_since_retiring % kPassesBeforeAdmitting == 0;
    u64 wanted = !grid->resident ? 1 : is_held_up ? grid->blocks_made / grid->cluster_blocks : 0;
    for (; wanted && can_admit(grid); --wanted) admit(pe, grid);

    for (Block **link = &grid->resident; Block *first = *link;) {
        const Outcome outcome = advance_cluster(first);
        if (outcome == STOPPED) return STOPPED;
        Block *last = cluster_member(first, grid->cluster_blocks - 1);
        if (outcome == RUNNING) {
            link = &last->next;
        } else if (grid->blocks_started < grid_size(grid)) {
            start_cluster(first);
        } else {
            *link = last->next;
        }
    }
    return grid->resident ? RUNNING : FINISHED;
}
