__global__ void k(volatile unsigned *tiles, int *out) {
    const unsigned kSum = 1u << 30, kPrefix = 2u << 30;
    int tile = blockIdx.x;
    unsigned total = tile + 1;
    tiles[tile] = kSum | total;
    for (int before = tile - 1; before >= 0; before--) {
        unsigned word;
        do word = tiles[before];
        while (word == 0);
        total += word % kSum;
        if (word & kPrefix) break;
    }
    tiles[tile] = kPrefix | total;
    out[tile] = total;
}
