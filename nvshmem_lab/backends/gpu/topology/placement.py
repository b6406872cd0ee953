"""Which GPU each PE gets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ....errors import ArgumentError, Unsupported
from ....support.wording import listed
from .survey import Gpu

PIPE_VARIABLE = "CUDA_MPS_PIPE_DIRECTORY"
_MAX_PES_PER_GPU = 48  # the most clients that an MPS server takes


class GpuAssignment(NamedTuple):
    """The GPU that one PE gets, and how many `sharers` it has.

    `rank` is the PE's number on its host, and `ordinal` the GPU's among those that the PE sees.
    """

    host: str
    rank: int
    ordinal: int
    gpu: Gpu
    sharers: int = 1


def place(views: Iterable[tuple[str, Sequence[Gpu]]]) -> list[GpuAssignment]:
    """A GPU for each PE, from its host and the GPUs that it sees. They are given round-robin."""
    assignments: list[GpuAssignment] = []
    for host, gpus in views:
        rank = sum(assignment.host == host for assignment in assignments)
        assignments.append(GpuAssignment(host, rank, rank % len(gpus), gpus[rank % len(gpus)]))
    if len({assignment.gpu.arch for assignment in assignments}) > 1:
        kinds = listed(
            sorted({f"{assignment.gpu.name} ({assignment.gpu.arch})" for assignment in assignments})
        )
        raise Unsupported(f"the GPUs differ: {kinds}. Pick one kind with CUDA_VISIBLE_DEVICES.")
    sharers = Counter(assignment.gpu.uuid for assignment in assignments)
    if (most := max(sharers.values())) > _MAX_PES_PER_GPU:
        raise ArgumentError(
            f"{len(assignments)} PEs would put {most} on one GPU, and the limit is "
            f"{_MAX_PES_PER_GPU}"
        )
    return [assignment._replace(sharers=sharers[assignment.gpu.uuid]) for assignment in assignments]
