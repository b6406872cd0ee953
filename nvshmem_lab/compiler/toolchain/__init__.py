"""The installed compilers, how they are run, and the cache of their output."""
