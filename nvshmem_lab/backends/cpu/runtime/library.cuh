// What CUDA's own device library provides. Python serves those calls that are not worth speed.
#pragma once
#include "memory.cuh"

INLINE u64 serve(Service service, u64 a, u64 b = 0) {
    return host(this_pe()->service, service, (u64)nvlab_block(), (u64)nvlab_thread(), a, b);
}

ENTRY(int, vprintf)(u64, u64 format, u64 arguments) {
    return this_pe()->is_muted ? -1 : (int)serve(PRINT, format, arguments);
}

ENTRY(void, __assertfail)(u64, u64 message) { fail(FAILED_ASSERT, 0, message); }

ENTRY(u64, malloc)(u64, u64 nbytes) {
    const u64 address = serve(MALLOC, nbytes);
    if (CHECKED && address) forget_accesses(here(address, nbytes, 1, IS_UNSEEN), nbytes);
    return address;
}

ENTRY(void, free)(u64, u64 address) {
    if (address && !serve(FREE, address)) fail(BAD_FREE, 0, address);
}

ENTRY(void, nanosleep)(u64, u32 duration) {
    const u64 until = nanoseconds(this_pe()) + min(duration, 1000000u);
    do {
        // If it only backs off, a report should name what it waits for.
        if (nvlab_thread()->request != AT_MBARRIER) nvlab_thread()->request = SLEEPING;
        nvlab_yield();
    } while (nanoseconds(this_pe()) < until);
}
