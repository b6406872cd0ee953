"""The notebook's side of an ipyparallel cluster: it calls engines, and replaces lost ones."""

from __future__ import annotations

import contextlib
import logging
import os
import pickle
import subprocess
import threading
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

from ...compiler.toolchain.installation import install_command
from ...errors import ArgumentError, LabError, PoolError, Unsupported
from ...support.notices import progress, status_line
from ...support.paths import FOLDER_DELETED, current_folder
from ...support.processes import python_command, python_environment
from ...support.wording import count, listed
from . import cluster_watchdog, engine

_SERVE = f"__import__('importlib').import_module('{engine.__name__}').serve"
# A database would keep all our data. An engine registers at its first heartbeat, so those are made
# ten times as frequent, and ten times as many may be missed.
CONTROLLER_FLAGS = ["--nodb", "--ping=300", "--HeartMonitor.max_heartmonitor_misses=100"]
_POLL_SECONDS = 0.1
_DEFAULT_ENGINES = 2
_QUEUE_SECONDS = 3600  # a scheduler may keep a job waiting


class PendingCall:
    """A call that was sent to an engine, and whose value `get` waits for."""

    def __init__(self, client: Any, number: int, result: Any) -> None:
        self._client, self._number, self._result = client, number, result

    def get(self, seconds: float = 60, give_up: Callable[[], bool] = lambda: False) -> Any:
        deadline = time.monotonic() + seconds
        while self._result and not self._result.wait(_POLL_SECONDS) and not self._result.ready():
            if self._number not in self._client.ids:
                break
            if time.monotonic() > deadline or give_up():
                raise PoolError(
                    f"engine {self._number} did not answer. Is it busy with other work?"
                )
        if self._number not in self._client.ids or not self._result:
            raise PoolError(f"engine {self._number} was lost")
        try:
            value = pickle.loads(self._result.result())
        except Exception as error:
            raise _engine_error(self._number, error) from None
        if isinstance(value, LabError):
            raise value
        return value


class Engines:
    """The notebook's connection to the engines of one cluster."""

    def __init__(self, cluster: Any, wanted: int | None) -> None:
        """From a Client, a Cluster, or a launcher's or profile's name. It stops what it starts."""
        self._ipp = _ipyparallel()
        self._lock = threading.Lock()
        with contextlib.ExitStack() as undo:
            self._undo = undo
            if isinstance(cluster, str | self._ipp.Cluster) and not current_folder():
                raise PoolError(
                    f"ipyparallel cannot open a cluster, since {FOLDER_DELETED}. "
                    "Change to a folder that exists."
                )
            if isinstance(cluster, str):
                cluster = self._named(cluster, wanted)
            if isinstance(cluster, self._ipp.Cluster):
                cluster = self._connected(cluster, wanted)
            if not isinstance(cluster, self._ipp.Client):
                raise ArgumentError(
                    "cluster takes an ipyparallel Client or Cluster, or the name of a launcher or "
                    f"a profile, not {type(cluster).__name__}"
                )
            self._client = cluster
            self._wait_for_engines(wanted or max(1, self._expected()))
            self._undo = undo.pop_all()

    def numbers(self, wanted: int | None = None) -> list[int]:
        """The ids of so many engines, or of all. Lost ones are replaced if we can start them."""
        missing = (wanted or 0) - len(self._client.ids)
        if wanted and missing > 0:
            if self._client.cluster:
                self._client.cluster.start_engines_sync(missing)
            self._wait_for_engines(wanted)
        return sorted(self._client.ids)[:wanted]

    def ask(self, number: int, function: Callable[..., Any], *arguments: Any) -> PendingCall:
        request, result = pickle.dumps((function, arguments), protocol=5), None
        with (
            self._lock,
            contextlib.suppress(IndexError, KeyError, self._ipp.error.NoEnginesRegistered),
        ):
            result = self._client[number].apply_async(self._ipp.Reference(_SERVE), request)
            self._client.history.remove(result.msg_ids[0])  # or it would grow without end
        return PendingCall(self._client, number, result)

    def close(self) -> None:
        self._undo.close()

    def _named(self, name: str, wanted: int | None) -> Any:
        from IPython.core.profiledir import ProfileDir, ProfileDirError
        from IPython.paths import get_ipython_dir

        launchers = metadata.entry_points(group="ipyparallel.engine_launchers").names
        if name.lower() in launchers:
            cluster = self._ipp.Cluster(engines=name.lower(), n=wanted or _DEFAULT_ENGINES)
        else:
            try:
                ProfileDir.find_profile_dir_by_name(get_ipython_dir(), name)
            except ProfileDirError:
                raise ArgumentError(
                    f"{name!r} is neither an IPython profile nor a launcher. The launchers are "
                    f"{listed(sorted(launchers))}."
                ) from None
            cluster = self._ipp.Cluster(profile=name)
        cluster.log.setLevel(logging.ERROR)
        cluster.controller_args = [*CONTROLLER_FLAGS, *cluster.controller_args]
        cluster.delay = 0
        return cluster

    def _connected(self, cluster: Any, wanted: int | None) -> Any:
        try:
            if not cluster.controller:
                self._start(cluster, cluster.n or wanted or _DEFAULT_ENGINES)
            client = cluster.connect_client_sync()
        except Exception as error:
            raise PoolError(
                f"the cluster could not start. {type(error).__name__}: {error}"
            ) from None
        self._undo.callback(client.close)
        return client

    def _start(self, cluster: Any, engines: int) -> None:
        command = python_command(cluster_watchdog.__name__, cluster.cluster_file)
        process = subprocess.Popen(
            command, env=python_environment(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        self._undo.callback(process.communicate, os.fsencode(cluster_watchdog.STOPPED))
        self._undo.callback(cluster.stop_cluster_sync)
        with progress("Starting the cluster."):
            cluster.start_cluster_sync(engines)

    def _expected(self) -> int:
        """How many engines the launchers that are still running were asked for."""
        cluster = self._client.cluster
        launchers = list(cluster.engines.values()) if cluster else []
        return sum(int(launcher.n or 0) for launcher in launchers if launcher.running)

    def _wait_for_engines(self, wanted: int) -> None:
        deadline = time.monotonic() + _QUEUE_SECONDS
        with status_line() as show:
            while (present := len(self._client.ids)) < wanted:
                if self._expected() < wanted or time.monotonic() > deadline:
                    raise PoolError(
                        f"{count(wanted, 'PE')} need an engine each, and the cluster has {present}"
                    )
                show(f"Waiting for engines: {present} of {wanted} are up.")
                time.sleep(_POLL_SECONDS)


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
    if name == "EngineError":
        return PoolError(f"engine {number} was lost")
    advice = " Install nvshmem_lab where the engines run." if name == "ModuleNotFoundError" else ""
    return PoolError(f"engine {number}: {name}: {text}.{advice}")
