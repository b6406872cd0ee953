"""Where kernels run. Outside this package, nothing asks which backend it is on."""
