"""A program in a worker that has a GPU."""
