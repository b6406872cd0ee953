// The arithmetic of Hopper's tensor cores.
//
// They do not round each step. A run of exact products and the accumulator are aligned to the
// largest exponent among them, cut to a fixed number of fraction bits, added, and rounded once.
#pragma once
#include "formats.cuh"

// significand * 2^(exponent - fraction bits). Integers and doubles keep their `bits`.
union Term {
    struct {
        int significand, exponent;
    };
    u64 bits;
};

// A NaN has a significand of 0, and an infinity its sign. Any product with one is still far out.
constexpr int kZeroExponent = -4096, kSpecialExponent = 16384;

OUTLINE Term term_of(Format format, u64 bits, bool is_negated = false) {
    Term term;
    if (!format.exponent_bits() || format.bits() == 64) {
        term.bits = format.integer(bits);
        return term;
    }
    const int width = format.exponent_bits(), fraction_bits = format.fraction_bits();
    bits >>= format.bits() - 1 - width - fraction_bits;  // tf32 ignores its low bits
    const int most = (1 << width) - 1, bias = most / 2, field = bits >> fraction_bits & most;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const int sign = (bits >> (width + fraction_bits) & 1) != is_negated ? -1 : 1;
    const bool has_infinity = width != 4;  // e4m3 has only one NaN
    if (field == most && (has_infinity || fraction == 7)) {
        term.significand = fraction ? 0 : sign;
        term.exponent = kSpecialExponent;
    } else {
        term.significand = sign * (fraction | (field != 0) << fraction_bits);
        term.exponent = term.significand ? max(field, 1) - bias : kZeroExponent;
    }
    return term;
}

// Enough of its value to tell what a sum with an infinity or a NaN comes to.
INLINE float roughly(Term term) {
    return term.significand * (term.exponent == kSpecialExponent ? __uint_as_float(0x7f800000) : 1);
}

// How far an aligned term is shifted right, once it has been given 32 more fraction bits.
INLINE long long aligned(int significand, int shift) {
    const long long magnitude = (u64)abs(significand) << 32 >> min(shift, 63);
    return significand < 0 ? -magnitude : magnitude;
}

INLINE u64 rounded(double sum, Format to, int kept_bits) {
    if (to.bits() == 16) {
        u16 half;
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(sum));
        return sum != sum ? 0x7fff : half;
    }
    if (sum != sum) return 0x7fffffff;
    const float single = fabs(sum) < 0x1p128 ? __double2float_rz(sum) : (float)sum;
    return __float_as_uint(single) & ~0u << max(23 - kept_bits, 0);
}

// A's and B's fraction bits come to `product_bits`, and `kept_bits` of each aligned term are kept.
OUTLINE u64 fused_dot(const Term *a, const Term *b, int count, int product_bits, int kept_bits,
                      Format from, u64 accumulator, Format to) {
    const Term c = term_of(from, accumulator);
    int top = c.exponent;
    for (int k = 0; k < count; ++k) top = max(top, a[k].exponent + b[k].exponent);
    if (top > kSpecialExponent / 2) {
        float sum = roughly(c);
#pragma unroll 1
        for (int k = 0; k < count; ++k) sum += roughly(a[k]) * roughly(b[k]);
        return rounded(sum, to, kept_bits);
    }
    if (top < kZeroExponent / 2) return 0;
    const int shift = 32 + top - kept_bits;
    long long sum = aligned(c.significand, shift + from.fraction_bits() - c.exponent);
    for (int k = 0; k < count; ++k)
        sum += aligned(a[k].significand * b[k].significand,
                       shift + product_bits - a[k].exponent - b[k].exponent);
    return rounded(sum * __longlong_as_double((u64)(top - kept_bits + 1023) << 52), to, kept_bits);
}

// Bit matrices come as words of 32 elements.
OUTLINE u32 integer_dot(const Term *a, const Term *b, int count, Combination how, bool saturates,
                        int accumulator) {
    long long sum = accumulator;
#pragma unroll 1
    for (int k = 0; k < count; ++k)
        sum += how == BIT_AND   ? __popc(a[k].bits & b[k].bits)
               : how == BIT_XOR ? __popc(a[k].bits ^ b[k].bits)
                                : (long long)(a[k].bits * b[k].bits);
    return saturates ? min(max(sum, -0x80000000ll), 0x7fffffffll) : sum;
}

OUTLINE u64 double_dot(const Term *a, const Term *b, int count, u64 accumulator) {
    double sum = __longlong_as_double(accumulator);
#pragma unroll 1
    for (int k = 0; k < count; ++k)
        sum = __fma_rn(__longlong_as_double(a[k].bits), __longlong_as_double(b[k].bits), sum);
    return __double_as_longlong(sum);
}
