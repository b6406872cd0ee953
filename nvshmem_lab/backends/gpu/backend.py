"""Places PEs on GPUs, and starts MPS where they have to share one."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import os
from collections.abc import Sequence

from ...compiler import ptx_text, toolchain
from ...compiler.options import arch_number
from ...compiler.program import Program
from ...compiler.traced import TracedProgram
from ...errors import ArgumentError, Unsupported
from ...support.notices import say_once
from ...support.wording import listed
from ..barrier import open_barrier
from ..contract import Backend, Executable, Recipe
from . import litter
from .guardian import PIPE_VARIABLE
from .handoff import GpuCode, make_device
from .mps import Mps, mps_problem
from .survey import survey

_OLDEST_ARCH = {12: 70, 13: 75}
_MAX_PES_PER_GPU = 48  # the most clients that an MPS server takes


def gpu_problem() -> str:
    """Why the GPU backend cannot run here, with the remedy. Empty if it can."""
    found = survey()
    if not found.gpus:
        return found.problem
    major, driver = toolchain.cuda_major(), toolchain.driver_version()
    if driver and driver[0] < major:
        return (
            f"the driver supports CUDA {driver[0]}.{driver[1]}, and CUDA {major} is installed. "
            + toolchain.nvshmem_remedy()
        )
    if not toolchain.find_nvshmem() or not importlib.util.find_spec("nvshmem"):
        return f"NVSHMEM or nvshmem4py is not installed. {toolchain.nvshmem_remedy()}"
    oldest = _OLDEST_ARCH[major]
    if old := [gpu for gpu in found.gpus if arch_number(gpu.arch) < oldest]:
        return f"{old[0].name} is {old[0].arch}, and NVSHMEM for CUDA {major} needs sm_{oldest}"
    return ""


class GpuBackend(Backend):
    name = "gpu"
    memory_outlives_workers = False

    def __init__(self, pes: int | None, use_mps: bool) -> None:
        gpus = survey().gpus
        self.pes = pes or max(2, len(gpus))
        self._gpus = gpus[: self.pes]
        self._sharers = math.ceil(self.pes / len(gpus))
        self._use_mps = use_mps
        self._mps: Mps | None = None
        self._cleanup = contextlib.ExitStack()
        self.arch = self._gpus[0].arch
        self._check_placement()
        if self._sharers > 1 and (reason := mps_problem() if use_mps else "MPS is turned off"):
            self._do_without_mps(reason)

    def prepare(self, program: Program) -> Executable:
        symbols = {name: program.symbol(name) for name in program.kernels}
        code = GpuCode(program.image, program.uses_nvshmem, program.arch, program.sites)
        if isinstance(program, TracedProgram):
            code = code._replace(variables=tuple(ptx_text.plain_variables(program.ptx)))
        return Executable(code, symbols)

    def begin(self) -> Recipe:
        # All PEs are on this host, so NVSHMEM need not look for a network.
        defaults = {"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo", "NVSHMEM_REMOTE_TRANSPORT": "none"}
        sharing = {}
        if self._sharers > 1:
            defaults["NVSHMEM_DISABLE_NCCL"] = "1"  # NCCL refuses two ranks on one GPU
            sharing = self._start_sharing()
        environment = {key: os.environ.get(key, value) for key, value in defaults.items()}
        barrier = open_barrier(self.pes)
        self._cleanup.callback(os.close, barrier)
        device = functools.partial(make_device, self.pes, len(self._gpus), barrier)
        return Recipe(device, environment | sharing, (barrier,), die_with_parent=self._mps is None)

    def watch(self, pids: Sequence[int]) -> None:
        self._cleanup.callback(litter.unlink_for, pids)
        if self._mps:
            self._mps.watch(pids)

    def end(self) -> None:
        with self._cleanup:
            mps, self._mps = self._mps, None
            if mps:
                mps.close()

    def close(self) -> None:
        self.end()

    def _check_placement(self) -> None:
        if len({gpu.arch for gpu in self._gpus}) > 1:
            kinds = listed(sorted({f"{gpu.name} ({gpu.arch})" for gpu in self._gpus}))
            raise Unsupported(f"the GPUs differ: {kinds}. Pick one kind with CUDA_VISIBLE_DEVICES.")
        if self._sharers > _MAX_PES_PER_GPU:
            raise ArgumentError(
                f"{self.pes} PEs would put {self._sharers} on one GPU, and the limit is "
                f"{_MAX_PES_PER_GPU}"
            )

    def _start_sharing(self) -> dict[str, str]:
        # A daemon renumbers the GPUs that it is given, so name them in a way that cannot shift.
        names = ",".join(gpu.uuid for gpu in self._gpus)
        is_numbered = os.environ.get("CUDA_VISIBLE_DEVICES", "")[:1].isdigit()
        visible = {"CUDA_VISIBLE_DEVICES": names} if is_numbered else {}
        if self._use_mps:
            try:
                self._mps = Mps(visible)
            except Unsupported as error:
                self._do_without_mps(str(error))
        if self._mps is None:
            return {PIPE_VARIABLE: os.devnull}  # or the driver would join any daemon it finds
        share = {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(100 // self._sharers)}
        return visible | share | {PIPE_VARIABLE: self._mps.pipe_folder}

    def _do_without_mps(self, reason: str) -> None:
        self._use_mps = False
        if any(gpu.is_exclusive for gpu in self._gpus):
            raise Unsupported(f"the GPU admits one process at a time, and {reason}")
        say_once(
            f"PEs share a GPU and {reason}, so they take turns on it. Each wait for another PE "
            "then costs milliseconds instead of microseconds, and NVIDIA does not support waits "
            "and collectives in this mode."
        )
