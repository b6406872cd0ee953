"""The lanes of a program's trace that are no streams. They take the negative numbers."""

from __future__ import annotations

from .data import HOST_BLOCK

HOST_LANE = -1
# NVTX ranges that are open at once take one lane each, from this one on.
FIRST_RANGE_LANE = -64


def lane_name(stream: int) -> str:
    if stream >= 0:
        return f"stream {stream}"
    return "host" if stream == HOST_LANE else f"NVTX {stream - FIRST_RANGE_LANE + 1}"


def caller_name(block: int, thread: int) -> str:
    return "from the host" if block == HOST_BLOCK else f"block {block}, thread {thread}"
