// A stream's fills, copies and barriers. Each is a kernel of one thread, so the scheduler, the
// reports and the checker treat it like any other.
#pragma once
#include "collectives.cuh"

#define STEP(name) extern "C" __global__ void step_##name

STEP(fill)(u64 destination, u64 nbytes, const char *pattern, u64 size) {
    nvlab_thread()->site = 0;
    if (!nbytes) return;
    char *to = here(destination, nbytes, 1, WRITES);
    host(this_pe()->move, (u64)to, (u64)pattern, size);
#pragma unroll 1
    for (u64 done = size; done < nbytes; done *= 2)
        host(this_pe()->move, (u64)to + done, (u64)to, min(done, nbytes - done));
}

STEP(copy)(u64 destination, u64 source, u64 nbytes) {
    nvlab_thread()->site = 0;
    if (!nbytes) return;
    const char *from = here(source, nbytes, 1, READS);
    host(this_pe()->move, (u64)here(destination, nbytes, 1, WRITES), (u64)from, nbytes);
}

STEP(barrier)() {
    nvlab_thread()->site = 0;
    call_barrier_all({1ull << 24 << F_BARRIER});
}
