"""What the streams of a submission have to wait for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .contract import Launch, Operation, StreamBarrier, StreamWait


class Schedule:
    """Operations by stream. All that is here follows from them, so a repeat can use it again.

    `queues` has the indices of each stream's operations, in order. `awaited` has, for each wait
    that has something to wait for, the index of that operation, and `waiters` counts those.
    """

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self.queues: dict[int, list[int]] = {}
        self.awaited: dict[int, int] = {}
        for index, operation in enumerate(operations):
            if type(operation) is StreamWait and operation.on in self.queues:
                self.awaited[index] = self.queues[operation.on][-1]
            self.queues.setdefault(operation.stream, []).append(index)
        self.waiters = dict(Counter(self.awaited.values()))
        self.has_barrier = StreamBarrier in map(type, operations)
        kernels = {(each.module, each.symbol): each for each in operations if type(each) is Launch}
        self.distinct_launches = list(kernels.values())
