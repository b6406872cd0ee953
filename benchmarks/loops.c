// The work of kernels.cu, as anyone would write it for one core.

void saxpy(float* y, const float* x, float a, int n) {
    for (int i = 0; i < n; ++i) y[i] = a * x[i] + y[i];
}

void jacobi(float* next, const float* now, int side) {
    for (int y = 1; y < side - 1; ++y)
        for (int i = y * side + 1; i < (y + 1) * side - 1; ++i)
            next[i] = 0.25f * (now[i - 1] + now[i + 1] + now[i - side] + now[i + side]);
}

void reduce(float* sum, const float* x, int n) {
    float total = 0;
    for (int i = 0; i < n; ++i) total += x[i];
    *sum = total;
}
