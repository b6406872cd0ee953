"""NVSHMEM's device API: its table, its headers and the GPU's wrappers."""
