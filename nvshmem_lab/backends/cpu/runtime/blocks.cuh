// Runs a grid's blocks. One is resident at a time, until it turns out that they wait for each
// other.
#pragma once
#include "barriers.cuh"

constexpr u64 kEveryByte = 0x0101010101010101ull;
constexpr u64 kPassesBeforeAdmitting = 4;

INLINE u32 padded_threads(const Grid *grid) { return (grid->threads + 31) / 32 * 32; }
INLINE u64 grid_size(const Grid *grid) {
    return (u64)grid->size[0] * grid->size[1] * grid->size[2];
}

INLINE bool can_admit(const Grid *grid) {
    return grid->blocks_started < grid_size(grid) && grid->blocks_made < grid->most_resident;
}

// Python has sized `block_size` to hold all this.
INLINE Block *make_block(Pe *pe, Grid *grid) {
    Block *block =
        (Block *)(grid->memory + WORKSPACE_BYTES + grid->blocks_made++ * grid->block_size);
    block->pe = pe;
    block->grid = grid;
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

INLINE void start(Block *block) {
    Pe *pe = block->pe;
    Grid *grid = block->grid;
    const u64 turn = grid->blocks_started++;
    const u64 number = CHECKED && grid->is_reversed ? grid_size(grid) - 1 - turn : turn;
    const u64 row = number / grid->size[0];
    block->index[0] = number - row * grid->size[0];
    block->index[1] = row % grid->size[1];
    block->index[2] = row / grid->size[1];
    block->number = grid->first_block + number;
    block->key = key_of(pe, grid) | (u64)block->number << KEY_BLOCK_SHIFT;
    block->region = 0;
    block->now = 1;
    block->barrier_time = block->follows_stale_wait = 0;
    block->unfinished_calls = nullptr;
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
}

INLINE void admit(Pe *pe, Grid *grid) {
    Block *block = make_block(pe, grid);
    start(block);
    block->next = grid->resident;
    grid->resident = block;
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
    bool has_released = false;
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
INLINE Outcome advance(Block *block) {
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

// Gives every resident block a turn. A block that ends hands its memory to the next.
OUTLINE Outcome run_blocks(Pe *pe, Grid *grid) {
    const bool is_held_up = ++grid->passes_since_retiring % kPassesBeforeAdmitting == 0;
    u64 wanted = !grid->resident ? 1 : is_held_up ? grid->blocks_made : 0;
    for (; wanted && can_admit(grid); --wanted) admit(pe, grid);

    for (Block **link = &grid->resident; Block *block = *link;) {
        const Outcome outcome = advance(block);
        if (outcome == STOPPED) return STOPPED;
        if (outcome == RUNNING) {
            link = &block->next;
            continue;
        }
        pe->has_progressed = true;
        grid->passes_since_retiring = 0;
        if (CHECKED && block->unfinished_calls) {
            check_block_ends(block);
            clear_shared_memory(block);  // which is what a late transfer will find there
        }
        if (grid->blocks_started < grid_size(grid)) {
            start(block);
        } else {
            *link = block->next;
        }
    }
    return grid->resident ? RUNNING : FINISHED;
}
