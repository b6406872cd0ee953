// Runs a grid's blocks on several cores, if they cannot wait for each other.
//
// Blocks are handed out in order. When one fails, those before it still run and those after it are
// cancelled, so the fault that is reported is the one that a single core would meet. A block that
// is stuck at a barrier fails too, whereas a single core would go on to later blocks.
#pragma once
#include "blocks.cuh"

// How often the scheduler passes a cancellation on.
constexpr u64 kWatchNanoseconds = 2000000;

// Runs blocks in one block's memory, from `number` up to `end` or to one that does not finish.
OUTLINE Outcome run_in_turn(Block *block, u64 &number, u64 end) {
    place(block, number);
    for (u64 next = number; next < end; publish(number, ++next)) {
        start(block);
        if (const Outcome outcome = advance(block); outcome != FINISHED) return outcome;
        place_next(block);
    }
    return FINISHED;
}

#if !CHECKED
// The start routine of a core's thread.
NATIVE(void, run_core)(Block *block, Thread *) {
    Core &core = *(Core *)block->pe;
    const u64 blocks = grid_size(block->grid);
    do {
        const u64 first = atomicAdd(core.next_block, core.share);
        if (first >= blocks) return;
        publish(core.number, first);
        core.outcome = run_in_turn(block, core.number, min(first + core.share, blocks));
    } while (core.outcome == FINISHED);
    __threadfence_system();
    publish(core.has_failed, true);
}
#endif

// Of the cores that have failed so far, the one with the earliest block.
INLINE Core *first_to_fail(Core *cores, Core *end) {
    Core *first = nullptr;
#pragma unroll 1
    for (Core *core = cores; core < end; ++core)
        if (fresh(core->has_failed) && (!first || fresh(core->number) < first->number))
            first = core;
    return first;
}

INLINE bool joins_soon(const Pe *pe, const Core *core) {
    const u64 until = nanoseconds(pe, kRealTime) + kWatchNanoseconds;
    u64 time[2] = {until / 1000000000, until % 1000000000};
    return !(u32)host(pe->join_thread, core->thread, 0, (u64)time);
}

// Runs the rest of a grid, in shares of so many blocks. Returns the core that failed, if any.
OUTLINE Core *run_on_cores(Pe *pe, Grid *grid, u64 count, u64 share) {
    Core *end = pe->cores;
    grid->blocks_made = 0;
    pe->next_block = grid->blocks_started;
#pragma unroll 1
    for (; end < pe->cores + count && fresh(pe->next_block) < grid_size(grid); ++end) {
        host(pe->move, (u64)&end->pe, (u64)pe, sizeof(Pe));
        end->pe.must_stop = &end->must_stop;
        end->must_stop = end->has_failed = end->number = 0;
        end->next_block = &pe->next_block;
        end->share = share;
        end->block = make_block(&end->pe, grid);
        if ((u32)host(pe->start_thread, (u64)&end->thread, 0, (u64)grid->run_core, (u64)end->block))
            break;
    }
    if (end > pe->cores) grid->blocks_started = grid_size(grid);
#pragma unroll 1
    for (Core *awaited = pe->cores; awaited < end; awaited += joins_soon(pe, awaited)) {
        const Core *failed = first_to_fail(pe->cores, end);
#pragma unroll 1
        for (Core *core = pe->cores; core < end; ++core)
            if (fresh(*pe->must_stop) || (failed && fresh(core->number) > failed->number))
                publish(core->must_stop, true);
    }
    return first_to_fail(pe->cores, end);
}
