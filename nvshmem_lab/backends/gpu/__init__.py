"""Real GPUs and real NVSHMEM."""
