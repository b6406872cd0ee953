"""Source to CompiledProgram. Nothing here needs a GPU or a worker."""
