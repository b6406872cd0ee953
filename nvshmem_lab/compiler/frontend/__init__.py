"""CUDA C++ to PTX, and what the compiler tells of kernels and types on the way."""
