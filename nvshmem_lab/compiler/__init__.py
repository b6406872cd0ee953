"""Source to a compiled program. Nothing here needs a GPU or a worker."""
