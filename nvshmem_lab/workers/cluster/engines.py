"""The notebook's side of an ipyparallel cluster: it calls engines, and replaces lost ones."""

from __future__ import annotations

import contextlib
import pickle
import threading
import time
from collections.abc import Callable
from typing import Any

from ...compiler.toolchain.installation import install_command
from ...errors import ArgumentError, LabError, PoolError, Unsupported
from ...support.notices import status_line
from ...support.paths import FOLDER_DELETED, current_folder
from ...support.wording import count
from . import engine

_SERVE = f"__import__('importlib').import_module('{engine.__name__}').serve"
# A database would keep all our data. An engine registers at its first heartbeat, so those are made
# ten times as frequent, and ten times as many may be missed.
CONTROLLER_FLAGS = ["--nodb", "--ping=300", "--HeartMonitor.max_heartmonitor_misses=100"]
_POLL_SECONDS = 0.1
_SLOW_SECONDS = 0.5  # a healthy pool's calls are quicker, so it never troubles the scheduler
_QUEUE_SECONDS = 3600  # a scheduler may keep a job waiting
_NEW_JOB = (
    "No other job is submitted for this pool. Start a new one: in a notebook, after `%pes stop`."
)


class PendingCall:
    """A call that was sent to an engine, and whose value `get` waits for."""

    def __init__(self, engines: Engines, client: Any, number: int, result: Any) -> None:
        self._engines, self._client, self._number, self._result = engines, client, number, result

    def get(self, seconds: float = 60) -> Any:
        start = time.monotonic()
        while self._result and not self._result.wait(_POLL_SECONDS) and not self._result.ready():
            waited = time.monotonic() - start
            # The controller takes half a minute to miss engines that went without a word.
            if self._number not in self._client.ids or (
                waited > _SLOW_SECONDS and self._engines.job_ending()
            ):
                raise self._lost()
            if waited > seconds:
                raise PoolError(
                    f"engine {self._number} did not answer. Is it busy with other work?"
                )
        if self._number not in self._client.ids or not self._result:
            raise self._lost()
        try:
            value = pickle.loads(self._result.result())
        except Exception as error:
            is_lost = getattr(error, "ename", type(error).__name__) == "EngineError"
            raise (self._lost() if is_lost else _engine_error(self._number, error)) from None
        if isinstance(value, LabError):
            raise value
        return value

    def _lost(self) -> PoolError:
        ending = self._engines.job_ending(afresh=True)
        return PoolError(f"engine {self._number} was lost" + (f". {ending}" if ending else ""))


class Engines:
    """The notebook's connection to the engines of one cluster."""

    def __init__(self, cluster: Any, wanted: int | None, wants_gpus: bool) -> None:
        """From a Client, a Cluster, or a launcher's or profile's name. It stops what it starts."""
        self._ipp = _ipyparallel()
        # These import ipyparallel, whose absence has been named by now.
        from .engine_sets import EngineSets
        from .launchers import OwnCluster, named_cluster

        self._lock, self._replacing = threading.Lock(), threading.Lock()
        self._own: OwnCluster | None = None
        self._last_seen: set[int] = set()
        if isinstance(cluster, str | self._ipp.Cluster) and not current_folder():
            raise PoolError(
                f"ipyparallel cannot open a cluster, since {FOLDER_DELETED}. "
                "Change to a folder that exists."
            )
        words: list[str] = []
        if isinstance(cluster, str):
            cluster, words = named_cluster(cluster, CONTROLLER_FLAGS)
        with contextlib.ExitStack() as undo:
            if isinstance(cluster, self._ipp.Client):
                self._client = cluster
            elif not isinstance(cluster, self._ipp.Cluster):
                raise ArgumentError(
                    "cluster takes an ipyparallel Client or Cluster, or the name of a launcher or "
                    f"a profile, not {type(cluster).__name__}"
                )
            elif cluster.controller:
                self._client = _started(cluster.connect_client_sync)
                undo.callback(self._client.close)
            else:
                self._own = OwnCluster(cluster, words, wanted, wants_gpus)
                undo.callback(self._own.stop)
                self._client = _started(self._own.start)
            self._sets = EngineSets(self._client.cluster)
            self._wait_for_engines(wanted or self._default_count())
            self._undo = undo.pop_all()

    def numbers(self, wanted: int | None = None) -> list[int]:
        """The ids of so many engines, or of all. Lost ones are replaced if we can start them."""
        with self._replacing:
            # mpiexec ends all its engines once it has lost one, and Open MPI's takes seconds.
            if self._sets.has_mpi and not self._last_seen.issubset(self._client.ids):
                self._sets.wait_for_endings(self._client)
            if wanted and len(self._client.ids) < wanted:
                self._replace(wanted)
            self._last_seen = set(self._client.ids)
            return sorted(self._last_seen)[:wanted]

    def ask(self, number: int, function: Callable[..., Any], *arguments: Any) -> PendingCall:
        request, result = pickle.dumps((function, arguments), protocol=5), None
        with (
            self._lock,
            contextlib.suppress(IndexError, KeyError, self._ipp.error.NoEnginesRegistered),
        ):
            result = self._client[number].apply_async(self._ipp.Reference(_SERVE), request)
            self._client.history.remove(result.msg_ids[0])  # or it would grow without end
        return PendingCall(self, self._client, number, result)

    def job_ending(self, afresh: bool = False) -> str:
        """Why the engines' job has ended, if it has, and what to do."""
        return f"{ending}\n{_NEW_JOB}" if (ending := self._sets.job_ending(afresh)) else ""

    def can_provide(self, wanted: int) -> bool:
        """False once a job has ended or has too few engines, since no other is submitted."""
        return not self._sets.has_jobs or (
            len(self._client.ids) >= wanted and not self.job_ending()
        )

    def close(self) -> None:
        self._undo.close()

    def _default_count(self) -> int:
        """Every engine that is on its way. Of our own cluster, none may have failed already."""
        if self._own:
            return sum(engine_set.n for engine_set in self._client.cluster.engines.values())
        return max(1, self._sets.expected())

    def _replace(self, wanted: int) -> None:
        missing = wanted - len(self._client.ids)
        # This runs in the background, and a job that nobody asked for would spend an allocation.
        if self._sets.has_jobs:
            lost = f"its job has lost {count(missing, 'engine')}. {_NEW_JOB}"
            raise PoolError(self.job_ending(afresh=True) or lost)
        if self._own:
            self._own.replace_engines(missing)
        elif self._client.cluster:
            self._client.cluster.start_engines_sync(missing)
        self._wait_for_engines(wanted)

    def _wait_for_engines(self, wanted: int) -> None:
        deadline = time.monotonic() + _QUEUE_SECONDS
        with status_line() as show:
            while (present := len(self._client.ids)) < wanted:
                states = self._sets.states()
                jobs = [state.job_text for state in states if state.job_text]
                lack = f"{count(wanted, 'PE')} need an engine each, and the cluster has {present}"
                if sum(state.expected for state in states) < wanted:
                    raise PoolError(f"{lack}. {self._sets.failure()}".strip())
                if time.monotonic() > deadline:
                    raise PoolError(" ".join([f"{lack} after an hour's wait.", *jobs]))
                show(" ".join([f"Waiting for engines: {present} of {wanted} are up.", *jobs]))
                time.sleep(_POLL_SECONDS)


def _started(connect: Callable[[], Any]) -> Any:
    try:
        return connect()
    except PoolError as error:
        raise PoolError(f"the cluster could not start: {error}") from None
    except LabError:
        raise
    except Exception as error:
        raise PoolError(f"the cluster could not start. {type(error).__name__}: {error}") from None


def _ipyparallel() -> Any:
    try:
        import ipyparallel
    except ImportError:
        command = install_command("cluster")
        raise Unsupported(
            f"a cluster needs ipyparallel. In a clone of nvshmem_lab, run: {command}"
        ) from None
    return ipyparallel


def _engine_error(number: int, error: Exception) -> LabError:
    name, text = getattr(error, "ename", type(error).__name__), getattr(error, "evalue", error)
    advice = " Install nvshmem_lab where the engines run." if name == "ModuleNotFoundError" else ""
    return PoolError(f"engine {number}: {name}: {text}.{advice}")
