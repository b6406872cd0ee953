#include <cooperative_groups.h>

__global__ void k(int *data, int *out) {
    auto grid = cooperative_groups::this_grid();
    int i = grid.thread_rank();
    for (int step = 1; step <= 3; step++) {
        data[i] = step * i;
        grid.sync();
        out[i] += data[(i + 32) % 96];
        grid.sync();
    }
}
