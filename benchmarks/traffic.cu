// What by_hand.py times. Every kernel takes (dst, src, flag, n).
#include <nvshmem.h>
#include <nvshmemx.h>

// PEs 0 and 1, and 2 and 3, pass a signal to and fro n times.
extern "C" __global__ void ping_pong(float* dst, const float* src, uint64_t* flag, int n) {
    int me = nvshmem_my_pe();
    long long give_up = clock64() + 20'000'000'000;  // so that a dead peer cannot leave it spinning
    for (int round = 1; round <= n; ++round) {
        if (me % 2 == 0) nvshmemx_signal_op(flag, round, NVSHMEM_SIGNAL_SET, me ^ 1);
        while (!nvshmem_uint64_test(flag, NVSHMEM_CMP_EQ, round))
            if (clock64() > give_up) return;
        if (me % 2 == 1) nvshmemx_signal_op(flag, round, NVSHMEM_SIGNAL_SET, me ^ 1);
    }
}

extern "C" __global__ void block_put(float* dst, const float* src, uint64_t* flag, int n) {
    int share = n / gridDim.x, start = blockIdx.x * share;
    int right = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
    nvshmemx_float_put_block(dst + start, src + start, share, right);
}

// One step on n rows of n, between two halo rows. A block takes a row.
extern "C" __global__ void jacobi(float* dst, const float* src, uint64_t* flag, int n) {
    int y = blockIdx.x + 1, me = nvshmem_my_pe(), pes = nvshmem_n_pes();
    for (int x = threadIdx.x + 1; x < n - 1; x += blockDim.x) {
        int i = y * n + x;
        float value = dst[i] = 0.25f * (src[i - 1] + src[i + 1] + src[i - n] + src[i + n]);
        if (y == 1) nvshmem_float_p(dst + (n + 1) * n + x, value, (me + pes - 1) % pes);
        if (y == n) nvshmem_float_p(dst + x, value, (me + 1) % pes);
    }
}
