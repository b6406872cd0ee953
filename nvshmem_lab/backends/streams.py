"""What the streams of a submission have to wait for."""

from __future__ import annotations

from collections.abc import Sequence

from .contract import Operation, StreamWait


def by_stream(operations: Sequence[Operation]) -> dict[int, list[int]]:
    """The indices of each stream's operations, in order."""
    queues: dict[int, list[int]] = {}
    for index, operation in enumerate(operations):
        queues.setdefault(operation.stream, []).append(index)
    return queues


def awaited_by(operations: Sequence[Operation]) -> dict[int, int]:
    """For each wait that has something to wait for, the index of that operation."""
    awaited: dict[int, int] = {}
    last: dict[int, int] = {}
    for index, operation in enumerate(operations):
        if type(operation) is StreamWait and operation.on in last:
            awaited[index] = last[operation.on]
        last[operation.stream] = index
    return awaited
