#include <cstdint>

struct alignas(8) Entry {
    int key;
    char tag;
};

__global__ void k(uint64_t *storage, int *out) {
    Entry *entries = (Entry *)storage;
    int t = threadIdx.x;
    entries[t].key = t;
    entries[t].tag = 7;
    __syncthreads();
    entries[4 + t] = entries[3 - t];
    __syncthreads();
    Entry entry = entries[7 - t];
    out[t] = entry.key + entry.tag;
}
