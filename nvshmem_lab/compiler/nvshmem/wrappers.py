"""The GPU's primitives: small functions that call the real NVSHMEM, compiled once and cached."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable

from ...errors import CompileError, Unsupported
from ...support.notices import progress
from ...support.wording import listed
from ..elf.sections import symbol_table
from ..toolchain import installation
from ..toolchain.architectures import base_arch
from ..toolchain.cache import Entry, cache_key, user_cache
from ..toolchain.children import run_in_children
from ..toolchain.compilers import CompileJob, Compiler, ToolOutput
from ..toolchain.precompiled import PrefixedCompile
from ..toolchain.release import code_digest
from ..toolchain.steps import run_step
from . import real_headers
from .device_api import DeviceCall
from .pruning import without_unused_variables
from .real_headers import with_library_names
from .wrapper_groups import FLAGS, INCLUDE, OWN_PART, group_of, plain_job, trimmed_job

_LACKED = 'error: identifier "nvshmemx_'

# The primitives that include/recorder.cu calls.
RECORDER_NEEDS = ("nvshmem_team_n_pes", "nvshmem_team_translate_pe")


class WrapperBuilder:
    """The wrappers for one compiler and architecture.

    `installed` is NVSHMEM's identity, for a caller that has already taken it from the disk.
    """

    def __init__(self, compiler: Compiler, arch: str, installed: str = "") -> None:
        self._compiler = compiler
        self.arch = base_arch(arch)  # objects for sm_90 link into sm_90a too
        self._nvshmem = installation.require_nvshmem()
        code = code_digest(build, without_unused_variables, symbol_table, with_library_names)
        self._settings = (code, compiler.identity(), installed or self._nvshmem.identity())

    def objects(self, primitives: Iterable[DeviceCall]) -> tuple[bytes, ...]:
        """Relocatable cubins that define these primitives."""
        cache = user_cache()
        wanted = {group_of(primitive): primitive for primitive in primitives}
        keys = {group: self.key(group) for group in sorted(wanted)}
        objects = {group: entry[0] for group in keys if (entry := cache.get(keys[group]))}
        if missing := [group for group in keys if group not in objects]:
            notice = f"Building NVSHMEM's {listed(missing)} for {self.arch}. This happens once."
            tasks = [self.task(group) for group in missing]
            with progress(notice), contextlib.closing(run_in_children(tasks)) as outputs:
                for index, output in outputs:
                    group = missing[index]
                    if not output.code and wanted[group].family.is_recent and _LACKED in output.log:
                        raise Unsupported(real_headers.lacking(wanted[group].name))
                    if not output.code:
                        raise self.failure(group, output.log)
                    objects[group] = output.code
                    cache.put(keys[group], (output.code,))
        return tuple(objects[group] for group in keys)

    def key(self, group: str) -> str:
        return cache_key("wrappers", self._settings, *map(_digest, self._jobs(group)))

    def task(self, group: str, is_one_of_many: bool = False) -> functools.partial[ToolOutput]:
        """A process that builds many shares the parsing of NVSHMEM's headers among them."""
        return functools.partial(build, self._compiler, self._jobs(group), is_one_of_many)

    def failure(self, group: str, log: str) -> CompileError:
        return CompileError(
            f"NVSHMEM {self._nvshmem.version}'s {group} did not build for {self.arch}:\n{log}"
        )

    def _jobs(self, group: str) -> list[CompileJob]:
        plain = plain_job(group, self.arch)
        return [plain] if self._compiler.is_slow else [trimmed_job(group, self.arch), plain]


def _digest(job: CompileJob) -> str:
    """As bytes, a long source is hashed several times sooner than as part of a repr."""
    return cache_key(job.source.encode(), job._replace(source=""))


def build(compiler: Compiler, jobs: list[CompileJob], precompiles: bool) -> ToolOutput:
    """The pruned object of the first job that compiles, or else the last one's errors."""
    for job in jobs:
        if precompiles and (inputs := compiler.inputs(job)):
            prefix_length = job.source.index(OWN_PART)
            output = PrefixedCompile(compiler, job, prefix_length, inputs, os.getpid())()
        else:
            output = compiler.compile(job)
        if output.code:
            return ToolOutput(without_unused_variables(with_library_names(output.code)), "")
    return output


def recorder_object(compiler: Compiler, arch: str) -> bytes:
    """The relocatable cubin that a traced build calls."""
    headers = {"recorder.cuh": (INCLUDE / "recorder.cuh").read_text()}
    source = (INCLUDE / "recorder.cu").read_text()
    job = CompileJob(source, headers, base_arch(arch), "cubin", True, (), FLAGS)

    def compiled() -> Entry:
        output = run_step(functools.partial(compiler.compile, job), compiler.is_slow)
        if not output.code:
            raise CompileError(f"the trace recorder did not build for {arch}:\n{output.log}")
        return (output.code,)

    return user_cache().fetch(cache_key("recorder", compiler.identity(), job), compiled)[0]
