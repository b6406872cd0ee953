"""Kernels that are written in Python, and compiled by their own packages."""
