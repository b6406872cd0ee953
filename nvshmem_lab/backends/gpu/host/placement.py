"""Which GPU each PE gets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ....errors import ArgumentError, Unsupported
from ....support.wording import listed
from .survey import Gpu

_MAX_PES_PER_GPU = 48  # the most clients that an MPS server takes


class Seat(NamedTuple):
    """One PE's: its `rank` on its host, and its GPU's `ordinal` among those that it can see."""

    host: str
    rank: int
    ordinal: int
    gpu: Gpu
    sharers: int = 1


def place(views: Iterable[tuple[str, Sequence[Gpu]]]) -> list[Seat]:
    """From each PE's host, and the GPUs that it can see. A host's PEs go round them in turn."""
    seats: list[Seat] = []
    for host, gpus in views:
        rank = sum(seat.host == host for seat in seats)
        seats.append(Seat(host, rank, rank % len(gpus), gpus[rank % len(gpus)]))
    if len({seat.gpu.arch for seat in seats}) > 1:
        kinds = listed(sorted({f"{seat.gpu.name} ({seat.gpu.arch})" for seat in seats}))
        raise Unsupported(f"the GPUs differ: {kinds}. Pick one kind with CUDA_VISIBLE_DEVICES.")
    sharers = Counter(seat.gpu.uuid for seat in seats)
    if (most := max(sharers.values())) > _MAX_PES_PER_GPU:
        raise ArgumentError(
            f"{len(seats)} PEs would put {most} on one GPU, and the limit is {_MAX_PES_PER_GPU}"
        )
    return [seat._replace(sharers=sharers[seat.gpu.uuid]) for seat in seats]
