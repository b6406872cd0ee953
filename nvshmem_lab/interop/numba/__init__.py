"""Kernels that are written in Numba-CUDA."""
