"""Workers on other hosts. Each is the child of an ipyparallel engine, which passes its messages on.

A worker that hangs or dies can then be replaced without giving up the engine's allocation.
"""
