"""A pool of CPU PEs, as the notebook's process sees it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence

from ....compiler.compiled import CompiledProgram
from ....compiler.toolchain import installation
from ....compiler.toolchain.architectures import arch_number
from ....support.notices import warn_once
from ...barrier import open_barrier
from ...contract import Backend, Executable, WorkerSpec
from ..arena import open_arena
from ..handoff import make_device
from ..settings import read_settings
from .prebuild import prebuild_in_background

# PTX changes its dialect after this.
NEWEST_ARCH = "sm_90"
_DEFAULT_PES = 2


class CpuBackend(Backend):
    """A pool's link to PEs that run on this host's CPU."""

    name = "cpu"
    can_check = True
    memory_outlives_workers = True

    def __init__(self, pes: int | None, arch: str = NEWEST_ARCH) -> None:
        self.arch = arch
        self.pes = pes or _DEFAULT_PES
        read_settings(self.pes)  # a bad one is refused here, and not by each worker
        prebuild_in_background()
        self._arena = open_arena(self.pes)
        self._cleanup = contextlib.ExitStack()

    def prepare(self, program: CompiledProgram, is_checked: bool = False) -> Executable:
        from .build import build_program, with_runtime  # LLVM takes a while to load

        if is_checked and _is_too_new(program):
            warn_once(
                f"The check runs the source as compiled for {NEWEST_ARCH}, not {program.arch}, so "
                "it does not see code that only newer GPUs take."
            )
        translation = program.portable(NEWEST_ARCH if _is_too_new(program) else program.arch)
        code = with_runtime(build_program(translation, program.unit, is_checked), is_checked)
        if code.program.lacking or any(each.problem for each in code.program.kernels.values()):
            program.check_image()  # code that no GPU would take either is a plain compile error
        symbols = {name: kernel.symbol for name, kernel in translation.kernels.items()}
        sizes = {each.name: each.size for each in code.program.variables if each.name}
        return Executable(code, symbols, sizes, access_sites=code.program.sites)

    def begin(self) -> WorkerSpec:
        barrier = open_barrier(self.pes)
        self._cleanup.callback(os.close, barrier)
        device = functools.partial(make_device, self.pes, installation.nvshmem_version())
        return WorkerSpec(device, descriptors=(self._arena, barrier))

    def watch(self, pids: Sequence[int]) -> None:
        """The workers die with their parent, and leave nothing behind."""

    def end(self) -> None:
        self._cleanup.close()

    def close(self) -> None:
        os.close(self._arena)


def _is_too_new(program: CompiledProgram) -> bool:
    return arch_number(program.arch) > arch_number(NEWEST_ARCH)
