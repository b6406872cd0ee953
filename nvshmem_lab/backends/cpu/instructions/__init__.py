"""A handler for each supported PTX instruction. Importing this package registers them all."""

from . import arithmetic, atomics, calls, control, hopper, memory, moves, threads

__all__ = ["arithmetic", "atomics", "calls", "control", "hopper", "memory", "moves", "threads"]
