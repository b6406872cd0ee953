// A stream's fills, copies and barriers. Each is a kernel of one thread, so the scheduler, the
// reports and the checker treat it like any other.
#pragma once
#include "collectives.cuh"

#define STEP(name) extern "C" __global__ void step_##name

// Rows of `width` bytes, which begin `pitch` bytes apart. They are `is_staged` if they are in the
// worker's own memory, which stands for a host's that kernels cannot reach.
struct Rows {
    u64 address, pitch, is_staged;

    __device__ char *row(u64 number, u64 width, u32 access) const {
        const u64 start = address + number * pitch;
        return is_staged ? (char *)start : here(start, width, 1, access);
    }
};

STEP(fill)(Rows destination, u64 width, u64 height, const char *pattern, u64 size) {
    nvlab_thread()->site = 0;
#pragma unroll 1
    for (u64 row = 0; width && row < height; ++row) {
        char *to = destination.row(row, width, WRITES);
        host(this_pe()->move, (u64)to, (u64)pattern, size);
#pragma unroll 1
        for (u64 done = size; done < width; done *= 2)
            host(this_pe()->move, (u64)to + done, (u64)to, min(done, width - done));
    }
}

// `use` is what the checker is to assume of the values, beside that they are read.
STEP(copy)(Rows destination, Rows source, u64 width, u64 height, u64 use) {
    nvlab_thread()->site = 0;
#pragma unroll 1
    for (u64 row = 0; width && row < height; ++row) {
        const char *from = source.row(row, width, READS | use);
        host(this_pe()->move, (u64)destination.row(row, width, WRITES), (u64)from, width);
    }
}

// Memory is about to be freed, so whatever used it must be over.
STEP(free)(u64 address) {
    nvlab_thread()->site = 0;
    const Region region = region_of(nvlab_block(), nvlab_thread(), address);
    if (CHECKED)
        check_is_ready_for({now(), region.host, address, region.size, WRITES, 0, this_pe()->rank},
                           RACE);
}

STEP(barrier)() {
    nvlab_thread()->site = 0;
    call_barrier_all({1ull << 24 << F_BARRIER});
}
