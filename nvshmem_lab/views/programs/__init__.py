"""The views of a whole program: its output while it runs, and its result."""
