"""The error for a binary that cannot be read."""


class Damaged(Exception):
    """Bytes that are cut short or not of their format. The caller adds the file's name."""
