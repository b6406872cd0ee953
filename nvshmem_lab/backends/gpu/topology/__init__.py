"""The GPUs of a machine, and which of them each PE gets."""
