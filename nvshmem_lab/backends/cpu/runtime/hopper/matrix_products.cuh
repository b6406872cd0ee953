// mma, wmma.mma and wgmma. Every thread of the warp or warpgroup has left its registers at its
// `operands`, and the first to go on computes for all.
#pragma once
#include "dot_products.cuh"
#include "fragments.cuh"
#include "tensor_copies.cuh"

// A or B: in registers, or in shared memory if it has a descriptor.
struct Factor {
    Format format;
    Fragment fragment;
    u32 offset;
    bool is_negated, is_in_memory, is_transposed;
    u64 descriptor;
};

// A descriptor keeps only the low bits of an address. They tell its variable; see variables.py.
OUTLINE u64 described_address(u32 low) {
    const Grid *grid = nvlab_block()->grid;
    u64 found = 0;
#pragma unroll 1
    for (u32 number = 0; number < grid->shared_count; ++number) {
        const SharedVariable &variable = grid->shared_variables[number];
        const u32 offset = (low - variable.start) % DESCRIBED_BYTES;
        if (offset >= variable.size || !variable.is_named_by_kernel) continue;
        if (found) fail(BAD_DESCRIPTOR, low);
        found = (u64)SHARED_SLOT << SLOT_SHIFT | (number + 1) << WINDOW_SHIFT |
                (variable.start + offset);
    }
    if (!found) fail(BAD_DESCRIPTOR, low);
    return found;
}

// Shared memory holds a matrix as tiles of eight lines. A line runs along K, or along M or N if
// the matrix is transposed, and has 16 bytes or as many as the swizzle spans.
INLINE u64 element_address(const Factor &factor, u64 start, u32 row, u32 k) {
    const auto field = [&](int shift) { return (u32)(factor.descriptor >> shift & 0x3fff) << 4; };
    const u32 mode = factor.descriptor >> 62, span = mode ? 256 >> mode : 0, width = max(span, 16u);
    const u32 line = factor.is_transposed ? k : row;
    const u32 byte = (factor.is_transposed ? row : k) * factor.format.bits() / 8;
    const bool are_swapped = factor.is_transposed && !span;
    const u32 along = field(are_swapped ? 32 : 16), across = field(are_swapped ? 16 : 32);
    const u64 address =
        start + line % 8 * width + line / 8 * across + byte % width + byte / width * along;
    return swizzled(address, span, factor.descriptor >> 49 & 7);
}

class MatrixProduct {
    const u32 first, manner, unseen;
    const Factor a, b;
    const Format c, d;

    __device__ char *operands_of(u32 member) const {
        return thread_of(nvlab_block(), first + member)->operands;
    }

    __device__ __noinline__ void read_row(const Factor &factor, u32 warp, u32 row,
                                          Term *terms) const {
        const u32 bits = factor.format.bits(), size = (bits + 7) / 8;
        const u64 start =
            factor.is_in_memory ? described_address((factor.descriptor & 0x3fff) << 4) : 0;
#pragma unroll 1
        for (u32 k = 0; k < factor.fragment.columns; ++k) {
            u64 value;
            if (factor.is_in_memory) {
                const u64 address = element_address(factor, start, 16 * warp + row, k);
                value =
                    load_bits(here(address, size, 1, READS | IS_USED | kAsyncProxy | unseen), size);
            } else {
                const Holder holder = factor.fragment.holder(row, k);
                const char *registers = operands_of(32 * warp + holder.lane) + factor.offset;
                value =
                    load_bits(registers + holder.index * bits / 8, size) >> holder.index * bits % 8;
            }
            terms[k] = term_of(factor.format, value, factor.is_negated);
        }
    }

    __device__ u64 dot(const Term *row, const Term *column, u64 accumulator) const {
        const int count = a.fragment.columns;
        if (!d.exponent_bits())
            return integer_dot(row, column, count, (Combination)(manner >> COMBINATION_SHIFT),
                               manner & SATURATES, accumulator);
        if (d.bits() == 64) return double_dot(row, column, count, accumulator);
        const int product_bits = a.format.fraction_bits() + b.format.fraction_bits();
        if (a.format.bits() == 8 && !(manner & BY_WARPGROUP))
            return widened_dot(row, column, product_bits, accumulator);
        const int kept_bits = a.format.bits() == 8 ? 13 : 25;
        if (a.format.bits() == 32 && manner & BY_WMMA) {  // it takes two steps of four
            accumulator = fused_dot(row, column, 4, product_bits, kept_bits, c, accumulator, d);
            return fused_dot(row + 4, column + 4, 4, product_bits, kept_bits, c, accumulator, d);
        }
        return fused_dot(row, column, count, product_bits, kept_bits, c, accumulator, d);
    }

    // Only wgmma multiplies 8-bit floats as such. mma widens them, takes each register's lower and
    // upper pairs in turn, and adds the accumulator afterwards.
    __device__ __noinline__ u64 widened_dot(const Term *row, const Term *column, int product_bits,
                                            u64 accumulator) const {
        const int count = a.fragment.columns / 2;
        u64 sum = 0;
#pragma unroll 1
        for (int half = 0; half < 2; ++half) {
            Term left[16], right[16];
#pragma unroll 1
            for (int n = 0; n < count; ++n) {
                left[n] = row[n / 2 * 4 + 2 * half + n % 2];
                right[n] = column[n / 2 * 4 + 2 * half + n % 2];
            }
            sum = fused_dot(left, right, count, product_bits, 25, d, sum, d);
        }
        return combined(SUM, d, sum, accumulator);
    }

  public:
    __device__ MatrixProduct(u32 first, u32 manner, u32 unseen, Factor a, Factor b, Format c,
                             Format d)
        : first(first), manner(manner), unseen(unseen), a(a), b(b), c(c), d(d) {}

    __device__ __noinline__ void compute(u32 warps) const {
        const u32 m = a.fragment.rows, n = b.fragment.rows, k = a.fragment.columns;
        const Fragment result{m, n, 2};
        Term *column = (Term *)(nvlab_block()->grid->memory + WORKSPACE_BYTES), *rows = column + k;
#pragma unroll 1
        for (u32 row = 0; row < warps * m; ++row) read_row(a, row / m, row % m, rows + row * k);
#pragma unroll 1
        for (u32 j = 0; j < n; ++j) {
            read_row(b, 0, j, column);
#pragma unroll 1
            for (u32 row = 0; row < warps * m; ++row) {
                const Holder holder = result.holder(row % m, j);
                char *registers = operands_of(row / m * 32 + holder.lane);
                const char *from = registers + C_OPERANDS + holder.index * c.bits() / 8;
                char *to = registers + (c.code == d.code ? C_OPERANDS : D_OPERANDS);
                const u64 accumulator = manner & ADDS_TO_ZERO ? 0 : load_bits(from, c.bits() / 8);
                const u64 sum = dot(rows + row * k, column, accumulator);
                to += holder.index * d.bits() / 8;
                d.bits() == 16   ? publish(*(u16 *)to, sum)
                : d.bits() == 32 ? publish(*(u32 *)to, sum)
                                 : publish(*(u64 *)to, sum);
            }
        }
    }
};

// `m` is a warp's share of the rows.
ENTRY(void,
      multiply_matrices)(u64 unseen, u32 manner, u32 m, u32 n, u32 k, u32 a_format, u32 b_format,
                       u32 c_format, u32 d_format, u64 a_descriptor, u64 b_descriptor) {
    Block *block = nvlab_block();
    const bool by_warpgroup = manner & BY_WARPGROUP;
    const u32 members = by_warpgroup ? 128 : 32, first = nvlab_thread()->index / members * members;
    if (nvlab_thread()->operands) {
#pragma unroll 1
        for (u32 index = first; index < first + members; ++index)
            if (index >= block->grid->threads || block->status[index] == DONE)
                fail(PARTIAL_GROUP, members);
        const u32 run = max(32 / Format{a_format}.bits(), 1u);
        const Factor a{{a_format},
                       {m, k, run, false},
                       0,
                       (manner & NEGATES_A) != 0,
                       (manner & DESCRIBES_A) != 0,
                       (manner & TRANSPOSES_A) != 0,
                       a_descriptor};
        const Factor b{{b_format},   {n, k, run, true},
                       B_OPERANDS,   (manner & NEGATES_B) != 0,
                       by_warpgroup, (manner & TRANSPOSES_B) != 0,
                       b_descriptor};
        if (CHECKED && by_warpgroup) tick();
        MatrixProduct(first, manner, unseen, a, b, {c_format}, {d_format}).compute(members / 32);
        if (CHECKED && by_warpgroup) block->product_time = block->now++;
#pragma unroll 1
        for (u32 index = first; index < first + members; ++index)
            thread_of(block, index)->operands = nullptr;
    }
    if (CHECKED && by_warpgroup && !unseen) {
        Pending *product = add_pending(self()->products);
        product->moment.event.time = block->product_time;
        product->group = self()->product_groups;
    }
}

#if CHECKED
ENTRY(void, commit_products)(u64) { ++self()->product_groups; }

// All but the newest `left` groups are done with shared memory.
ENTRY(void, wait_for_products)(u64, u32 left) {
    VectorClock tickets = nullptr;
    for (Pending **link = (Pending **)&self()->products; Pending *product = *link;) {
        if (product->group + left >= self()->product_groups) {
            link = &product->next;
            continue;
        }
        tickets = join(tickets, fact(ticket(product->moment.event), 1));
        remove_pending(link);
    }
    learn(vouching(tickets));
}
#endif
