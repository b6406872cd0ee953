"""The kernels of kernels.cu in Numba's CUDA simulator, which is too slow for a million threads."""

import os

import numpy as np

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
from numba import cuda, float32

SIDE = 32
THREADS = SIDE * SIDE
x, y = np.ones(THREADS, "f"), np.ones(THREADS, "f")


@cuda.jit
def _saxpy(y, x, a, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


@cuda.jit
def _jacobi(following, now, side):
    column, row = cuda.grid(2)
    if 0 < column < side - 1 and 0 < row < side - 1:
        i = row * side + column
        following[i] = 0.25 * (now[i - 1] + now[i + 1] + now[i - side] + now[i + side])


@cuda.jit
def _reduce(sums, x):
    partial, t = cuda.shared.array(256, float32), cuda.threadIdx.x
    partial[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    stride = 128
    while stride:
        if t < stride:
            partial[t] += partial[t + stride]
        cuda.syncthreads()
        stride //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


def saxpy():
    _saxpy[THREADS // 256, 256](y, x, 2.0, THREADS)


def jacobi():
    _jacobi[(1, SIDE // 8), (32, 8)](y, x, SIDE)


def reduce():
    _reduce[THREADS // 256, 256](y, x)
