"""Kernels that are written in Triton."""
