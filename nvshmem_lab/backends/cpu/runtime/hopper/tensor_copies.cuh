// Copies of one box of a tiled tensor map, to or from shared memory.
#pragma once
#include "bulk_copies.cuh"

constexpr u32 kSwizzledBytes = 16;

// A swizzle of `span` bytes moves each 16 bytes within their row, by the row's place among eight.
INLINE u64 swizzled(u64 address, u32 span, u32 first_row = 0) {
    return span ? address ^ ((address >> 7) - first_row & (span / kSwizzledBytes - 1)) << 4
                : address;
}

class TensorCopy {
    const TensorMap &map;
    const int *corner;
    const bool is_load;
    const u32 size;

    // What a load gives outside the tensor.
    __device__ u64 filler() const {
        constexpr u64 kNotANumber = 0x7ff77ff77ff77ff7ull;
        return map.fills_with_nan ? kNotANumber : 0;
    }

    // Neighbouring elements go as one piece, as far as the swizzle and the tensor's edges allow.
    __device__ void copy_row(BulkCopy &transfer, u64 shared, u64 row, bool is_inside) const {
#pragma unroll 1
        for (u32 column = 0, count; column < map.box[0]; column += count) {
            const long long index = (long long)corner[0] + column;
            const u64 place = swizzled(shared + column * size, map.swizzle);
            count = 1;
            if (!is_inside || index < 0 || index >= map.sizes[0]) {
                if (is_load) transfer.store(place, size, filler());
                continue;
            }
            count = min((u64)map.box[0] - column, (u64)(map.sizes[0] - index));
            if (map.swizzle)
                count = min(count, (kSwizzledBytes - (u32)place % kSwizzledBytes) / size);
            const u64 global = row + index * size;
            transfer.move(is_load ? place : global, is_load ? global : place, count * size);
        }
    }

  public:
    __device__ TensorCopy(const TensorMap &map, const int *corner, bool is_load)
        : map(map), corner(corner), is_load(is_load), size(Format{map.format}.bits() / 8) {}

    __device__ __noinline__ void run(BulkCopy &transfer, u64 shared) const {
        const u32 pitch = max(map.box[0] * size, map.swizzle);
#pragma unroll 1
        for (u32 number = 0;; ++number) {
            u64 row = map.address;
            u32 rest = number;
            bool is_inside = true;
#pragma unroll 1
            for (u32 axis = 1; axis < map.rank; ++axis) {
                const u32 step = map.steps[axis], count = (map.box[axis] + step - 1) / step;
                const long long index = (long long)corner[axis] + rest % count * step;
                rest /= count;
                is_inside &= index >= 0 && index < map.sizes[axis];
                row += index * map.strides[axis - 1];
            }
            if (rest) return;
            copy_row(transfer, shared + number * pitch, row, is_inside);
        }
    }
};

// Only a load has a `barrier`.
ENTRY(
    void,
    tensor_copy)(u64 unseen, u32 how, u32 rank, u64 barrier, u32 mask, u64 shared, u64 map_address,
                 int x0, int x1, int x2, int x3, int x4) {
    const TensorMap &map = *(const TensorMap *)here(map_address, sizeof(TensorMap), 64, READS);
    bool is_valid = map.rank == rank && Format{map.format}.bits() - 8 <= 56 && map.swizzle <= 128;
#pragma unroll 1
    for (u32 axis = 0; axis < rank; ++axis)
        is_valid &= map.box[axis] - 1 < 256 && map.steps[axis] - 1 < 8;
    if (!is_valid) fail(NOT_A_TENSOR_MAP, rank, map_address);
    if (x0 * (Format{map.format}.bits() / 8) % 16) fail(MISALIGNED_BOX, x0);
    require_aligned(shared, 128, 16, barrier ? WRITES : READS);
    const int corner[] = {x0, x1, x2, x3, x4};
    multicast(mask, [&](auto placed) {
        BulkCopy transfer(unseen, (Combination)how, {map.format}, placed(barrier));
        TensorCopy(map, corner, barrier).run(transfer, placed(shared));
        transfer.finish();
    });
}

// tensormap.replace. A warp may make the same change, so a check takes it for atomic.
ENTRY(void, set_field)(u64 unseen, u64 address, u32 size, u64 value) {
    const u32 access = WRITES | IS_ATOMIC | (address >> SLOT_SHIFT == SHARED_SLOT ? unseen : 0);
    store_bits(here(address, size, size, access), size, value);
}

// tensormap.cp_fenceproxy, which the first lane of a warp does for all.
ENTRY(void, copy_tensor_map)(u64 unseen, u64 to, u64 from) {
    if (nvlab_thread()->index % 32) return;
    constexpr u64 kBytes = sizeof(TensorMap);
    copy(here(to, kBytes, 64, WRITES), here(from, kBytes, 64, READS | unseen), kBytes);
}
