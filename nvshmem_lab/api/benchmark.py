"""Times launches for an autotuner, and leaves their arrays as they were."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..runtime.arrays import HeapArray, arrays_in
from ..runtime.launch.execution import execute
from ..runtime.launch.options import LaunchOptions
from ..runtime.launch.steps import CopyStep, LaunchStep
from ..runtime.memory import Memory
from ..runtime.session import Session
from .kernel import Launcher
from .records import Records

_MOST_REPEATS = 7
_ENOUGH_MS = 20


def time_without_effects(
    launcher: Launcher, arguments: Mapping[str, Any], prepare: Callable[[], None]
) -> float:
    """The slowest PE's median, in milliseconds.

    Each run starts from the same data, since a flag left by one would end the next one's wait.
    """
    launcher = launcher.options(trace=False)
    step, settings = launcher._step(Records(), (), arguments), launcher._settings
    session = step.session
    arrays = [*_reachable(step), *settings.reset]
    pairs = [(each, HeapArray.allocate(session, each.shape, each.dtype)) for each in arrays]
    _copy(session, [(saved, array) for array, saved in pairs])
    prepare()
    launcher(**arguments)  # to warm up, and to be checked if the launch is
    samples: list[float] = []
    while len(samples) < _MOST_REPEATS and sum(samples) < _ENOUGH_MS:
        _copy(session, pairs)
        prepare()
        for array in settings.reset:
            array.fill(b"\0")
        samples.append(max(execute(session, [step], "", settings, "timed").summary.elapsed_ms))
    _copy(session, pairs)
    return statistics.median(samples)


def _reachable(step: LaunchStep) -> Iterator[HeapArray]:
    """The whole of each array that is passed, or whose addresses are."""
    wholes: dict[Memory, HeapArray] = {}
    for array in arrays_in(step.values):
        memory = array.memory.target[0] if array.memory.target else array.memory
        wholes[memory] = HeapArray(memory, (0,), array.dtype).whole()
    return iter(wholes.values())


def _copy(session: Session, pairs: list[tuple[HeapArray, HeapArray]]) -> None:
    if steps := [CopyStep(to, source, 0) for to, source in pairs if to.nbytes]:
        execute(session, steps, "autotuning", LaunchOptions(), "plain")
