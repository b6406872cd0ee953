"""How the engines that a cluster's launchers started are faring.

A launcher's own `running` cannot tell: it never changes for a job, or outside an event loop.
"""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from ipyparallel.cluster import launcher

from .job_launchers import job_of, job_output
from .jobs import BatchJob

_TAIL_LINES = 15
_UNREGISTER_SECONDS = 60  # for the controller to miss engines that went without a word
_POLL_SECONDS = 0.1


class SetState(NamedTuple):
    """One launcher's engines: how many may be up or yet to come, and a sentence on its job."""

    expected: int
    job_text: str = ""


class EngineSets:
    """The launchers of a Cluster's engines. A Client may have no Cluster."""

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._jobs: dict[str, BatchJob | None] = {}

    @property
    def has_jobs(self) -> bool:
        return any(isinstance(each, launcher.BatchSystemLauncher) for each in self._launchers())

    @property
    def has_mpi(self) -> bool:
        return any(isinstance(each, launcher.MPILauncher) for each in self._launchers())

    def states(self) -> list[SetState]:
        return [self._state(engine_set) for engine_set in self._launchers()]

    def expected(self) -> int:
        """How many engines may be up or yet to come."""
        return sum(state.expected for state in self.states())

    def wait_for_endings(self, client: Any) -> None:
        """Until the engines that are ending have gone, by their launchers and the controller."""
        deadline = time.monotonic() + _UNREGISTER_SECONDS
        while len(client.ids) != self.expected() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def job_ending(self, afresh: bool) -> str:
        """Why no engine can answer, if they were all in jobs and those have all ended."""
        jobs = [self._job(engine_set) for engine_set in self._launchers()]
        are_over = jobs and all(job and job.state(afresh).is_over for job in jobs)
        return self.failure() if are_over else ""

    def failure(self) -> str:
        """What became of the latest launcher that has lost engines, if any has."""
        for engine_set in reversed(self._launchers()):
            state = self._state(engine_set)
            if state.expected < engine_set.n:
                if self._job(engine_set):
                    return with_output(state.job_text, job_output(engine_set))
                return with_output("An engine has exited.", _output_of_exited(engine_set))
        return ""

    def _launchers(self) -> list[Any]:
        return list(self._cluster.engines.values()) if self._cluster else []

    def _job(self, engine_set: Any) -> BatchJob | None:
        if engine_set.identifier not in self._jobs:
            self._jobs[engine_set.identifier] = job_of(engine_set)
        return self._jobs[engine_set.identifier]

    def _state(self, engine_set: Any) -> SetState:
        if job := self._job(engine_set):
            state = job.state()
            return SetState(0 if state.is_over else engine_set.n, f"{job.name} {state.text}.")
        if isinstance(engine_set, launcher.LocalEngineSetLauncher):
            return SetState(sum(map(_is_alive, list(engine_set.launchers.values()))))
        return SetState(engine_set.n if _is_alive(engine_set) else 0)


def with_output(text: str, output: str) -> str:
    tail = "\n".join(output.strip().splitlines()[-_TAIL_LINES:])
    return f"{text}\nIts last output:\n{tail}" if tail else text


def _is_alive(process: Any) -> bool:
    """A launcher of a process has a thread that waits for it, here or over ssh."""
    thread = getattr(process, "_wait_thread", None)
    return bool(process.running and (thread is None or thread.is_alive()))


def _output_of_exited(engine_set: Any) -> str:
    if not isinstance(engine_set, launcher.LocalEngineSetLauncher):
        return str(engine_set.get_output(remove=True))
    for engine in list(engine_set.launchers.values()):
        if not _is_alive(engine):
            return str(engine.get_output(remove=True))
    return str(next(iter(engine_set.outputs.values()), ""))  # of those that it has noticed itself
