// How a warp's registers hold a matrix, and wmma's loads and stores of them.
//
// A matrix is cut into tiles of eight rows, or for B of eight columns. Four neighbouring lanes
// share each row of a tile. A lane's registers go through the tiles down the matrix, then across.
#pragma once
#include "../memory.cuh"

// One element of a fragment: which lane has it, and as which of its own.
struct Holder {
    u32 lane, index;
};

// B counts as its transpose, so its `rows` are N. A lane has `run` neighbours of a tile's row.
struct Fragment {
    u32 rows, columns, run;
    bool is_b;

    __device__ u32 tiles_across() const { return columns / (4 * run); }
    __device__ u32 elements() const { return rows * columns / 32; }

    __device__ Holder holder(u32 row, u32 column) const {
        const u32 down = row / 8, across = column / (4 * run);
        const u32 tile = is_b ? down * tiles_across() + across : across * (rows / 8) + down;
        return {row % 8 * 4 + column / run % 4, tile * run + column % run};
    }

    __device__ uint2 position(Holder holder) const {
        const u32 tile = holder.index / run, tiles_down = rows / 8;
        const u32 down = is_b ? tile / tiles_across() : tile % tiles_down;
        const u32 across = is_b ? tile % tiles_across() : tile / tiles_down;
        return {8 * down + holder.lane / 4,
                (4 * across + holder.lane % 4) * run + holder.index % run};
    }
};

// `count` may be more than the fragment has: wmma then holds each element several times.
// In memory the elements of a row are neighbours, or if it `is_transposed` those of a column.
ENTRY(
    void, move_fragment)(u64 unseen, u32 rows, u32 columns, u32 run, u32 is_b, u32 size, u32 count,
                   u32 is_transposed, u32 is_store, u64 address, u32 stride) {
    const Fragment fragment{rows, columns, run, is_b != 0};
    const u32 own = address >> SLOT_SHIFT == SHARED_SLOT ? unseen : 0;
#pragma unroll 1
    for (u32 index = 0; index < count; ++index) {
        const uint2 at =
            fragment.position({nvlab_thread()->index % 32, index % fragment.elements()});
        const u64 element = is_transposed ? (u64)at.y * stride + at.x : (u64)at.x * stride + at.y;
        char *memory =
            here(address + element * size, size, size, (is_store ? WRITES : READS) | own);
        char *held = nvlab_thread()->operands + index * size;
        if (is_store) {
            store_bits(memory, size, load_bits(held, size));
        } else {
            host(this_pe()->move, (u64)held, (u64)memory, size);
        }
    }
}
