"""What both backends say of a thread, and of its faults."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from ..compiler.nvshmem.device_api import COMPARISONS, SIGNAL_OPERATORS
from ..support.wording import listed
from .contract import Dim3, Launch

_SIGNS = dict(zip(COMPARISONS.values(), ["==", "!=", ">", "<=", "<", ">="], strict=True))
_TESTS = [operator.eq, operator.ne, operator.gt, operator.le, operator.lt, operator.ge]


NOT_SYMMETRIC = "which is not symmetric. Use an array passed to the kernel."


def position(number: int, extent: Dim3) -> Dim3:
    """Of a thread in its block, or a block in its grid, which are numbered with x fastest."""
    width, height, _ = extent
    return number % width, number // width % height, number // (width * height)


def thread_text(block: Sequence[int], index: int, launch: Launch) -> str:
    thread = position(index, launch.block)
    return f"block {_coordinates(block, launch.grid)}, thread {_coordinates(thread, launch.block)}"


def waiters_text(block: Sequence[int], index: int, threads: int, launch: Launch) -> str:
    """From the first of them. Empty if the launch has one thread."""
    if math.prod(launch.grid + launch.block) == 1:
        return ""
    first = thread_text(block, index, launch)
    return f"{first} and {threads - 1} more" if threads > 1 else first


def comparison_text(
    element: str, comparison: int, wanted: int, seen: int, size: int, is_signed: bool
) -> str:
    wanted, seen = _number(wanted, size, is_signed), _number(seen, size, is_signed)
    return f"waits for {element} {_SIGNS[comparison]} {wanted}, which is {seen}"


def is_satisfied(comparison: int, wanted: int, seen: int, size: int, is_signed: bool) -> bool:
    test = dict(zip(_SIGNS, _TESTS, strict=True))[comparison]
    return bool(test(_number(seen, size, is_signed), _number(wanted, size, is_signed)))


def _number(bits: int, size: int, is_signed: bool) -> int:
    return int.from_bytes(bits.to_bytes(8, "little")[:size], "little", signed=is_signed)


def invalid_pe_text(pe: int, pes: int) -> str:
    return f"names PE {pe}, and the PEs are 0 to {pes - 1}"


def invalid_signal_text(value: int) -> str:
    return _none_of(value, "a signal operator", "NVSHMEM_SIGNAL_", SIGNAL_OPERATORS)


def invalid_comparison_text(value: int) -> str:
    return _none_of(value, "a comparison", "NVSHMEM_CMP_", COMPARISONS)


def invalid_team_text(handle: int) -> str:
    if handle == -1:
        return (
            "passes NVSHMEM_TEAM_INVALID as a team. That is what a PE gets for a team that it is "
            "not in, so test for it first."
        )
    return f"passes {handle} as a team, which is neither predefined nor one that was made"


def _none_of(value: int, what: str, prefix: str, choices: dict[str, int]) -> str:
    names = (f"{prefix}{name} ({number})" for name, number in choices.items())
    return f"passes {value} as {what}, which must be {listed(names, 'or')}"


def _coordinates(position: Sequence[int], extent: Dim3) -> str:
    used = max([1, *(axis + 1 for axis, size in enumerate(extent) if size > 1)])
    return str(position[0] if used == 1 else tuple(position[:used]))
