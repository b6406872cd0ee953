"""Source to Program. Nothing here needs a GPU or a worker."""
