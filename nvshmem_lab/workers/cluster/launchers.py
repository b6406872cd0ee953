"""Starts and stops a cluster for a pool, with the launcher that the user named or configured."""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import logging
import os
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import ipyparallel
from ipyparallel.cluster import launcher
from IPython.core.profiledir import ProfileDir, ProfileDirError
from IPython.paths import get_ipython_dir

from ...errors import ArgumentError, PoolError, Unsupported
from ...support.notices import progress
from ...support.processes import python_command, python_environment
from ...support.wording import count, listed
from . import cluster_watchdog
from .engine_sets import EngineSets, with_output
from .job_launchers import JobLauncher, PbsEngines, SlurmEngines
from .jobs import run
from .network import controller_arguments

_DEFAULT_ENGINES = 2
_JOB_LAUNCHERS = {
    launcher.SlurmEngineSetLauncher: SlurmEngines,
    launcher.PBSEngineSetLauncher: PbsEngines,
}


def named_cluster(text: str, controller_flags: Sequence[str]) -> tuple[Any, list[str]]:
    """A Cluster from a launcher's or a profile's name, and the words that follow the name."""
    try:
        name, *words = shlex.split(text) or [""]
    except ValueError as error:
        raise ArgumentError(f"cluster {text!r}: {str(error).lower()}") from None
    launchers = metadata.entry_points(group="ipyparallel.engine_launchers").names
    if name.lower() in launchers:
        cluster = ipyparallel.Cluster(engines=name.lower())
        cluster.n = None  # the default profile's count is not meant for this launcher
    else:
        try:
            ProfileDir.find_profile_dir_by_name(get_ipython_dir(), name)
        except ProfileDirError:
            raise ArgumentError(
                f"{name!r} is neither an IPython profile nor a launcher. The launchers are "
                f"{listed(sorted(launchers))}."
            ) from None
        cluster = ipyparallel.Cluster(profile=name)
    cluster.log.setLevel(logging.ERROR)
    cluster.controller_args = [*controller_flags, *cluster.controller_args]
    cluster.delay = 0
    return cluster, words


class OwnCluster:
    """A cluster that a pool starts, and so must stop. `words` are for its engines' launcher."""

    def __init__(
        self, cluster: Any, words: Sequence[str], wanted: int | None, wants_gpus: bool
    ) -> None:
        self._cluster, self._undo = cluster, contextlib.ExitStack()
        configured = cluster.engine_launcher_class
        self._launcher_class = _JOB_LAUNCHERS.get(configured, configured)
        # It is never started: it shows what the configuration comes to.
        like = self._launcher_class(parent=cluster, profile_dir=cluster.profile_dir)
        self._engines = cluster.n or wanted or _DEFAULT_ENGINES
        self._settings: dict[str, Any] = {}
        if isinstance(like, JobLauncher):
            _require_program(like.submit_command[0])
            self._settings = {"words": list(words), "wants_gpus": wants_gpus}
        elif isinstance(like, launcher.MPIEngineSetLauncher):
            _require_mpi(like)
            like.mpi_args = [*like.mpi_args, *words]
            self._settings = {"mpi_args": like.mpi_args}
        elif isinstance(like, launcher.SSHEngineSetLauncher):
            self._settings = _ssh_settings(like, words, cluster.n or wanted)
            like.engines = self._settings["engines"]
            self._engines = cluster.n or wanted or _ssh_engine_count(like.engines)
        elif words:
            raise ArgumentError(
                f"only slurm, pbs, mpi and ssh take options, and {configured.__name__} was given "
                f"{shlex.join(words)}"
            )
        if isinstance(like, launcher.EngineLauncher):
            self._settings["engine_args"] = _engine_arguments(cluster, like)
        self._controller_arguments = controller_arguments(cluster, like)

    def start(self) -> Any:
        """Gives a Client. The engines are on their way. `stop` is due even if this raises."""
        cluster = self._cluster
        self._override("controller_args", self._controller_arguments)
        self._override("engine_launcher_class", self._launcher_class)
        self._start_watchdog()
        self._undo.callback(cluster_watchdog.remove_engine_list, cluster)
        self._undo.callback(cluster.stop_cluster_sync)
        with progress("Starting the cluster."):
            cluster.start_controller_sync()
            try:
                self._client = cluster.connect_client_sync()
            except Exception as error:
                text = f"its controller did not answer. {type(error).__name__}: {error}"
                raise PoolError(with_output(text, cluster.controller.get_output())) from None
            self._undo.callback(self._client.close)
            self._start_engines(self._engines)
        return self._client

    def replace_engines(self, missing: int) -> None:
        if not issubclass(self._launcher_class, launcher.SSHLauncher | launcher.MPILauncher):
            self._start_engines(missing)
            return
        # These deal engines out from their first host on, so only a whole set lands as it should.
        self._cluster.stop_engines_sync()
        EngineSets(self._cluster).wait_for_endings(self._client)
        self._start_engines(self._engines)

    def stop(self) -> None:
        self._undo.close()

    def _start_engines(self, engines: int) -> None:
        self._cluster.start_engines_sync(engines, **copy.deepcopy(self._settings))  # it alters them

    def _override(self, name: str, value: Any) -> None:
        """Until we stop it, since the Cluster may be the user's."""
        self._undo.callback(setattr, self._cluster, name, getattr(self._cluster, name))
        setattr(self._cluster, name, value)

    def _start_watchdog(self) -> None:
        command = python_command(cluster_watchdog.__name__, self._cluster.cluster_file)
        process = subprocess.Popen(
            command, env=python_environment(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        self._undo.callback(process.communicate, os.fsencode(cluster_watchdog.STOPPED))


def _require_program(name: str, advice: str = "") -> None:
    if not shutil.which(name):
        raise Unsupported(f"this launcher needs {name}, which is not on PATH.{advice}")


def _require_mpi(like: Any) -> None:
    _require_program(like.mpi_cmd[0], " Load or install an MPI.")
    if like.engine_cmd[0] == sys.executable and not importlib.util.find_spec("mpi4py"):
        raise Unsupported("the mpi launcher's engines need mpi4py. Run: pip install mpi4py")


def _engine_arguments(cluster: Any, like: Any) -> list[str]:
    """The user's own, and ours where those say nothing."""
    ours = ["--log-level=WARN"]  # or the log gets a line for each message, without end
    if isinstance(like, PbsEngines | launcher.MPIEngineSetLauncher):
        # Not every mpiexec passes its environment on to other hosts.
        ours += [f"--profile-dir={cluster.profile_dir}", f"--cluster-id={cluster.cluster_id}"]
    given = {argument.partition("=")[0] for argument in like.engine_args}
    return [*(each for each in ours if each.partition("=")[0] not in given), *like.engine_args]


def _ssh_settings(like: Any, hosts: Sequence[str], wanted: int | None) -> dict[str, Any]:
    """For the profile's hosts, or else for an equal block of engines on each of `hosts`."""
    _require_program(like.ssh_cmd[0])
    if not hosts:
        if not like.engines:
            raise ArgumentError('the ssh launcher needs hosts, as in "ssh node1 node2"')
        return {"engines": like.engines}
    if option := next((host for host in hosts if host.startswith("-")), None):
        raise ArgumentError(f"ssh takes only hosts here. Put what {option} sets in ~/.ssh/config.")
    block, remainder = divmod(wanted or max(len(hosts), _DEFAULT_ENGINES), len(hosts))
    if remainder:
        raise ArgumentError(
            f"every host needs the same number of PEs, and {wanted} cannot be spread so over "
            f"{count(len(hosts), 'host')}"
        )
    # The key goes in the engines' environment. Copies of its files would be left behind.
    engines = {host: {"n": block * times, "to_send": []} for host, times in Counter(hosts).items()}
    # A notebook has no terminal on which to ask for a password.
    ssh_args = [*like.ssh_args, "-oBatchMode=yes"]
    settings: dict[str, Any] = {"engines": engines, "ssh_args": ssh_args}
    if like.remote_python == like.trait_defaults("remote_python"):
        settings["remote_python"] = shlex.quote(sys.executable)
        settings["engine_cmd"] = [sys.executable, *like.engine_cmd[1:]]
    python = settings.get("remote_python", like.remote_python)
    for host in engines:
        _require_login([*like.ssh_cmd, *ssh_args], host, python)
    return settings


def _require_login(ssh: Sequence[str], host: str, python: str) -> None:
    """ipyparallel's own error names neither the host nor the cause."""
    answer = run([*ssh, f"ssh://{host}" if ":" in host else host, python, "--version"])
    if answer.returncode:
        raise PoolError(f"ssh could not run {python} on {host}: {answer.stderr.strip()}")


def _ssh_engine_count(engines: dict[str, Any]) -> int:
    return sum(each.get("n", 1) if isinstance(each, dict) else each for each in engines.values())
