"""From sources to what a worker runs. This is done in the notebook's process."""
