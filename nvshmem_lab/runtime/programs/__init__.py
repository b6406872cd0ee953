"""Runs whole programs on a pool, and makes one result or one error of what its PEs report."""
