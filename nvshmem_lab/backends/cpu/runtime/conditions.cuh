// What a wait waits for.
#pragma once
#include <nvshmem.h>

#include "host.cuh"

// An integer's bits, extended so that it can be compared as a long long.
INLINE long long ordered(u64 bits, u32 size, bool is_signed) {
    const int unused = 64 - 8 * size;
    return is_signed ? (long long)(bits << unused) >> unused : low_bytes(bits, size) ^ 1ull << 63;
}

struct Condition {
    u32 size, is_signed;
    int comparison;
    u64 wanted;
    u64 ignored;  // bits that are cleared before the comparison

    __device__ bool operator==(const Condition &other) const {
        return size == other.size && is_signed == other.is_signed &&
               comparison == other.comparison && wanted == other.wanted && ignored == other.ignored;
    }

    __device__ __noinline__ bool holds(u64 value) const {
        const long long left = ordered(value & ~ignored, size, is_signed);
        const long long right = ordered(wanted, size, is_signed);
        switch (comparison) {
            case NVSHMEM_CMP_EQ: return left == right;
            case NVSHMEM_CMP_NE: return left != right;
            case NVSHMEM_CMP_GT: return left > right;
            case NVSHMEM_CMP_LE: return left <= right;
            case NVSHMEM_CMP_LT: return left < right;
            default: return left >= right;
        }
    }

    // How far back a counter's value could be, and still hold.
    __device__ u64 spare(u64 found, bool is_falling) const {
        const long long left = ordered(found, size, is_signed);
        const long long right = ordered(wanted, size, is_signed);
        if (is_falling ? left >= right : left <= right) return 0;
        const bool is_inclusive = comparison == NVSHMEM_CMP_GE || comparison == NVSHMEM_CMP_LE;
        return (is_falling ? (u64)right - left : (u64)left - right) - !is_inclusive;
    }
};
