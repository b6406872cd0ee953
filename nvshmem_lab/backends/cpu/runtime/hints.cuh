// Calls that only help NVSHMEM to transfer faster. Here they keep their state, and no more.
#pragma once
#include "teams.cuh"

ENTRY(int, ask_smem)(Variant, int amount) {
    if (amount == NVSHMEMX_SMEM_BARRIERS_ONLY) return 1152;
    return amount == NVSHMEMX_SMEM_MINIMUM ? 32 << 10 : 64 << 10;
}

// As on a GPU where NVSHMEM's bulk copies are off, the memory is left alone.
ENTRY(void, give_smem)(Variant, u64, u64) {}
ENTRY(void, release_smem)(Variant) {}

ENTRY(void, signal_counted_reset)(Variant, u64 address) {
    store_bits(here(address, 8, 8, WRITES | IS_VOLATILE), 8, 0);
}

// A region's handle is its hints and this bit.
constexpr u64 kInRegion = 1ull << 32;

INLINE bool are_known(u32 hints) { return !(hints & ~NVSHMEMX_REGION_HINT_BATCH_RMA); }

// Every thread sees the block's region as it was before the call.
INLINE u64 region_before(Variant variant) {
    join_group(variant);
    const u64 region = nvlab_block()->region;
    join_group(variant);
    return region;
}

ENTRY(int, region_start)(Variant variant, u64 handle, u64 attributes) {
    const u64 before = region_before(variant);
    const u32 hints = attributes ? load_bits(here(attributes, 4, 4, READS | IS_USED), 4) : 0;
    if (before || !handle || !are_known(hints)) return NVSHMEMX_ERROR_INVALID_VALUE;
    const u64 region = nvlab_block()->region = kInRegion | hints;
    // The threads may share one handle, which is no race.
    const bool is_first = nvlab_thread()->index == 0;
    if (is_first) store_bits(here(handle, 8, 8, WRITES), 8, region);
    join_group(variant);
    const bool is_own = handle >> SLOT_SHIFT == LOCAL_SLOT;
    if (is_own || load_bits(here(handle, 8, 8, WRITES | IS_UNSEEN), 8) != region)
        store_bits(here(handle, 8, 8, WRITES), 8, region);
    join_group(variant);
    return NVSHMEMX_SUCCESS;
}

ENTRY(int, region_stop)(Variant variant, u64 handle) {
    const u64 before = region_before(variant);
    if (!before || before != handle) return NVSHMEMX_ERROR_INVALID_VALUE;
    nvlab_block()->region = 0;
    join_group(variant);
    return NVSHMEMX_SUCCESS;
}

ENTRY(int, region_is_active)(Variant, u32 hints, u64 active) {
    if (!active || !are_known(hints)) return NVSHMEMX_ERROR_INVALID_VALUE;
    const u64 wanted = kInRegion | hints;
    store_int(active, (nvlab_block()->region & wanted) == wanted);
    return NVSHMEMX_SUCCESS;
}
