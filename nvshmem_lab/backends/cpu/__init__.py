"""Runs the compiler's own PTX on the CPU."""
