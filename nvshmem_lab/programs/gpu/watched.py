"""The real calls that a GPU's worker hears of, beside NVSHMEM's table."""

from __future__ import annotations

from typing import NamedTuple

from ..job import StepKind

FINALISE_IN_FULL_BUILD = "nvshmemi_finalize"


class StreamCall(NamedTuple):
    """A call that a trace shows as a step. If it `takes_stream`, that is its last argument."""

    kind: StepKind
    arguments: int
    takes_stream: bool


STREAM_CALLS = {
    "cudaMemcpy": StreamCall("copy", 4, False),
    "cudaMemcpyAsync": StreamCall("copy", 5, True),
    "cudaMemcpy2D": StreamCall("copy", 7, False),
    "cudaMemcpy2DAsync": StreamCall("copy", 8, True),
    "cudaMemset": StreamCall("fill", 3, False),
    "cudaMemsetAsync": StreamCall("fill", 4, True),
    "cudaMemset2D": StreamCall("fill", 5, False),
    "cudaMemset2DAsync": StreamCall("fill", 6, True),
    "cudaGraphLaunch": StreamCall("launch", 2, True),
}
