"""The CPU backend's half in a worker."""
