"""Puts what the PEs report of a run into words: progress, findings and errors."""
