"""Readies a host's GPUs for workers, and starts MPS where PEs have to share one."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import os
from collections.abc import Sequence

from ....compiler.compiled import CompiledProgram
from ....compiler.nvshmem.device_library import library_problem
from ....compiler.nvshmem.prebuild import prebuild_in_background
from ....compiler.toolchain import installation
from ....compiler.toolchain.architectures import arch_number
from ....errors import Unsupported
from ....support.notices import warn_once
from ...barrier import open_barrier
from ...contract import Backend, Executable, WorkerSpec
from .. import shm_cleanup
from ..handoff import make_device
from ..topology.placement import PIPE_VARIABLE, GpuAssignment, default_pes, place
from ..topology.record import Topology, View
from ..topology.settings import LOCAL_SETTINGS, default_settings
from ..topology.survey import survey
from .mps import Mps, mps_problem
from .prepare import prepare

_OLDEST_ARCH = {12: 70, 13: 75}


def gpu_problem() -> str:
    """Why the GPU backend cannot run here, with the remedy. Empty if it can."""
    found = survey()
    if not found.gpus:
        return found.problem
    major, driver = installation.cuda_major(), installation.driver_version()
    if driver and driver[0] < major:
        return (
            f"the driver supports CUDA {driver[0]}.{driver[1]}, and CUDA {major} is installed. "
            + installation.nvshmem_remedy()
        )
    if not installation.find_nvshmem() or not importlib.util.find_spec("nvshmem"):
        return f"NVSHMEM or nvshmem4py is not installed. {installation.nvshmem_remedy()}"
    oldest = _OLDEST_ARCH[major]
    if old := [gpu for gpu in found.gpus if arch_number(gpu.arch) < oldest]:
        return f"{old[0].name} is {old[0].arch}, and NVSHMEM for CUDA {major} needs sm_{oldest}"
    return ""


def assign_gpus(topology: Topology) -> Sequence[GpuAssignment]:
    """Place the PEs, and tell the user what follows from it."""
    assignments, notes = place(topology)
    for note in notes:
        warn_once(note)
    if problem := library_problem(assignments[0].gpu.arch):
        warn_once(f"warning: kernels that call NVSHMEM will be refused, since {problem}")
    return assignments


class GpuBackend(Backend):
    """A pool's link to the GPUs of one host."""

    name = "gpu"
    can_check = False
    memory_outlives_workers = False
    queues_ahead = True

    def __init__(self, assignments: Sequence[GpuAssignment], use_mps: bool, host: str = "") -> None:
        """A cluster has one of these for each `host`, which sees to that host's PEs alone."""
        self.pes, self.arch = len(assignments), assignments[0].gpu.arch
        self._assignments, self._is_clustered = assignments, bool(host)
        self._own = [assignment for assignment in assignments if assignment.host == host]
        self._sharers = assignments[0].sharers
        self._use_mps = use_mps
        self._mps: Mps | None = None
        self._cleanup = contextlib.ExitStack()
        if self._sharers > 1 and (reason := mps_problem() if use_mps else "MPS is turned off"):
            self._do_without_mps(reason)

    @classmethod
    def local(cls, pes: int | None, use_mps: bool) -> GpuBackend:
        gpus, environment = survey().gpus, LOCAL_SETTINGS | os.environ
        views = [View("", gpus)] * (pes or default_pes(gpus, environment))
        backend = cls(assign_gpus(Topology(views, environment)), use_mps)
        prebuild_in_background(backend.arch)
        return backend

    def prepare(self, program: CompiledProgram, is_checked: bool = False) -> Executable:
        return prepare(program)

    def spare(self) -> GpuBackend:
        return GpuBackend(self._assignments, self._use_mps, self._own[0].host)

    def spare_without_mps(self) -> GpuBackend:
        """As `spare`, for a tool that cannot follow an MPS client."""
        if any(assignment.gpu.is_exclusive for assignment in self._own):
            raise Unsupported("the GPU admits one process at a time, and this needs a second")
        spare = copy.copy(self)
        spare._use_mps, spare._mps, spare._cleanup = False, None, contextlib.ExitStack()
        return spare

    def begin(self) -> WorkerSpec:
        defaults = {} if self._is_clustered else dict(LOCAL_SETTINGS)
        defaults |= default_settings(self._assignments)
        environment = {key: os.environ.get(key, value) for key, value in defaults.items()}
        assignments = self._assignments
        if self._sharers > 1:
            assignments, visible = self._by_name()
            environment |= self._start_sharing(visible)
        barrier = open_barrier(len(self._own))
        self._cleanup.callback(os.close, barrier)
        device = functools.partial(make_device, assignments)
        return WorkerSpec(device, environment, (barrier,), die_with_parent=self._mps is None)

    def watch(self, pids: Sequence[int]) -> None:
        self._cleanup.callback(shm_cleanup.unlink_for, pids)
        if self._mps:
            self._mps.watch(pids)

    def end(self) -> None:
        with self._cleanup:
            mps, self._mps = self._mps, None
            if mps:
                mps.close()

    def close(self) -> None:
        self.end()

    def _by_name(self) -> tuple[Sequence[GpuAssignment], dict[str, str]]:
        """A daemon renumbers the GPUs that it is given, so name them in a way that cannot shift."""
        if not os.environ.get("CUDA_VISIBLE_DEVICES", "")[:1].isdigit():
            return self._assignments, {}
        names = list(dict.fromkeys(assignment.gpu.uuid for assignment in self._own))
        assignments = [
            assignment._replace(ordinal=names.index(assignment.gpu.uuid))
            if assignment in self._own
            else assignment
            for assignment in self._assignments
        ]
        return assignments, {"CUDA_VISIBLE_DEVICES": ",".join(names)}

    def _start_sharing(self, visible: dict[str, str]) -> dict[str, str]:
        if self._use_mps:
            try:
                self._mps = Mps(visible)
            except Unsupported as error:
                self._do_without_mps(str(error))
        if self._mps is None:
            return visible | {PIPE_VARIABLE: os.devnull}  # or the driver would join any daemon
        share = {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(100 // self._sharers)}
        return visible | share | {PIPE_VARIABLE: self._mps.pipe_folder}

    def _do_without_mps(self, reason: str) -> None:
        self._use_mps = False
        if any(assignment.gpu.is_exclusive for assignment in self._own):
            raise Unsupported(f"the GPU admits one process at a time, and {reason}")
        warn_once(
            f"PEs share a GPU and {reason}, so they take turns on it. Each wait for another PE "
            "then costs milliseconds instead of microseconds, teams cannot be made, and NVIDIA "
            "does not support waits and collectives in this mode."
        )
