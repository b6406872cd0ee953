"""The GPU backend's half in a worker. Only this loads CUDA."""
