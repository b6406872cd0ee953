// Numbers whose type is only known as the kernel runs.
#pragma once
#include "../host.cuh"

// See `number_format` in formats.py. An integer has no exponent.
struct Format {
    u32 code;

    __device__ u32 bits() const { return code & 0xff; }
    __device__ bool is_signed() const { return code >> 8 & 1; }
    __device__ int exponent_bits() const { return code >> 16 & 0xff; }
    __device__ int fraction_bits() const { return code >> 24; }
    __device__ bool is_bfloat() const { return bits() == 16 && exponent_bits() == 8; }

    __device__ long long integer(u64 value) const {
        const int spare = 64 - bits();
        return is_signed() ? (long long)(value << spare) >> spare : value << spare >> spare;
    }
};

INLINE u64 combined_halves(Combination how, Format format, u16 a, u16 b) {
    u16 result;
#define HALF_INSTRUCTION(name)                                                                     \
    if (format.is_bfloat()) {                                                                      \
        asm(name ".bf16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));                             \
    } else {                                                                                       \
        asm(name ".f16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));                              \
    }
    if (how == SUM) {
        HALF_INSTRUCTION("add.rn")
    } else if (how == LEAST) {
        HALF_INSTRUCTION("min")
    } else {
        HALF_INSTRUCTION("max")
    }
#undef HALF_INSTRUCTION
    return result;
}

OUTLINE u64 combined(Combination how, Format format, u64 old, u64 value) {
    if (format.exponent_bits()) {
        if (format.bits() == 16) return combined_halves(how, format, old, value);
        if (format.bits() == 32)
            return __float_as_uint(__uint_as_float(old) + __uint_as_float(value));
        return __double_as_longlong(__longlong_as_double(old) + __longlong_as_double(value));
    }
    const bool is_less =
        format.is_signed() ? format.integer(value) < format.integer(old) : value < old;
    switch (how) {
        case SUM: return old + value;
        case LEAST: return is_less ? value : old;
        case GREATEST: return is_less ? old : value;
        case INCREMENT: return old >= value ? 0 : old + 1;
        case DECREMENT: return !old || old > value ? value : old - 1;
        case BIT_AND: return old & value;
        case BIT_OR: return old | value;
        default: return old ^ value;
    }
}

// Another PE's worker may be updating the same element.
OUTLINE void combine_atomically(Combination how, Format format, char *place, u64 value) {
    const u32 size = format.bits() / 8;
    for (u64 old = load_bits(place, size), found;; old = found) {
        const u64 next = low_bytes(combined(how, format, old, value), size);
        if (next == old) return;
        this_pe()->has_progressed = true;
        found = size == 2   ? atomicCAS((u16 *)place, (u16)old, (u16)next)
                : size == 4 ? atomicCAS_system((u32 *)place, (u32)old, (u32)next)
                            : atomicCAS_system((u64 *)place, old, next);
        if (found == old) return;
    }
}
