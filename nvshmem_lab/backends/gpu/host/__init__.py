"""The GPU backend's half in the notebook's process: its builds and MPS."""
