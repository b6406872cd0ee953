"""The CPU backend's half in the notebook's process."""
