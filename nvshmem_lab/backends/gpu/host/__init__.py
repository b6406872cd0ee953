"""The GPU backend's half in the notebook's process: its GPUs, placement and MPS."""
