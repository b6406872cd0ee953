"""The CUDA runtime and NVSHMEM's host API, as one worker provides them to programs on the CPU."""
