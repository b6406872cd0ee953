"""What both backends say of a thread."""

from __future__ import annotations

from collections.abc import Sequence

from ..compiler.device_api import COMPARISONS
from .contract import Dim3, Launch

_SIGNS = dict(zip(COMPARISONS.values(), ["==", "!=", ">", "<=", "<", ">="], strict=True))


def thread_text(block: Sequence[int], index: int, launch: Launch) -> str:
    width, height, _ = launch.block
    thread = (index % width, index // width % height, index // (width * height))
    return f"block {_coordinates(block, launch.grid)}, thread {_coordinates(thread, launch.block)}"


def comparison_text(
    element: str, comparison: int, wanted: int, seen: int, size: int, is_signed: bool
) -> str:
    wanted, seen = (
        int.from_bytes(bits.to_bytes(8, "little")[:size], "little", signed=is_signed)
        for bits in (wanted, seen)
    )
    return f"waits for {element} {_SIGNS[comparison]} {wanted}, which is {seen}"


def _coordinates(position: Sequence[int], extent: Dim3) -> str:
    used = max([1, *(axis + 1 for axis, size in enumerate(extent) if size > 1)])
    return str(position[0] if used == 1 else tuple(position[:used]))


def invalid_team_text(handle: int) -> str:
    if handle == -1:
        return (
            "passes NVSHMEM_TEAM_INVALID as a team. That is what a PE gets for a team that it is "
            "not in, so test for it first."
        )
    return f"passes {handle} as a team, which is neither predefined nor made by pool.team"
