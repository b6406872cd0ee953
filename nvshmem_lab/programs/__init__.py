"""Whole programs, with their main(): how they are built, and how a worker runs them."""
