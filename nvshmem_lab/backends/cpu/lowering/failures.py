"""The error that lowering raises for PTX that the CPU cannot run."""


class CannotLower(Exception):
    """An instruction that cannot be lowered. The message, if any, says which part of it."""
