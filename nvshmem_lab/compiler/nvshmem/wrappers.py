"""The GPU's primitives: small functions that call the real NVSHMEM, compiled once and cached.

One object holds a thread's common point-to-point calls. Warp and block transfers, strided ones,
waits on many variables, barriers and each collective cost more, so each of those has an object of
its own, built when a kernel first calls it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from pathlib import Path

from ...errors import CompileError, Unsupported
from ...support.notices import progress
from ...support.wording import listed
from ..elf.sections import symbol_table
from ..toolchain import installation
from ..toolchain.cache import Entry, cache_key, user_cache
from ..toolchain.children import run_in_children
from ..toolchain.compilers import CompileJob, Compiler
from ..toolchain.release import code_digest
from ..toolchain.steps import run_step
from . import device_api, real_headers
from .device_api import Call
from .pruning import without_unused_variables
from .real_headers import with_library_names
from .wrapper_text import wrapper

# A wrapper's registers count against its caller's __launch_bounds__, which can allow as few as 32.
_FLAGS = ("-maxrregcount=32",)
_EVERYTHING = "#include <nvshmem.h>\n#include <nvshmemx.h>"
_LACKED = 'error: identifier "nvshmemx_'
_INCLUDE = Path(__file__).parent / "include"

# The primitives that include/recorder.cu calls.
RECORDER_NEEDS = ("nvshmem_team_n_pes", "nvshmem_team_translate_pe")


def wrapper_objects(primitives: Iterable[Call], compiler: Compiler, arch: str) -> tuple[bytes, ...]:
    """Relocatable cubins that define these primitives."""
    nvshmem, cache = installation.require_nvshmem(), user_cache()
    wanted = {_group(primitive): primitive for primitive in primitives}
    jobs = {group: _job(group, arch) for group in sorted(wanted)}
    code = code_digest(wrapper_objects, without_unused_variables, symbol_table, with_library_names)
    settings = (code, compiler.identity(), nvshmem.identity())
    keys = {group: cache_key("wrappers", settings, job) for group, job in jobs.items()}
    objects = {group: entry[0] for group in jobs if (entry := cache.get(keys[group]))}
    missing = [group for group in jobs if group not in objects]
    if missing:
        notice = progress(f"Building NVSHMEM's {listed(missing)} for {arch}. This happens once.")
        tasks = [functools.partial(compiler.compile, jobs[group]) for group in missing]
        with notice, contextlib.closing(run_in_children(tasks)) as outputs:
            for index, output in outputs:
                group = missing[index]
                if not output.code and wanted[group].family.is_recent and _LACKED in output.log:
                    raise Unsupported(real_headers.lacking(wanted[group].name))
                if not output.code:
                    raise CompileError(
                        f"NVSHMEM {nvshmem.version}'s {group} did not build for "
                        f"{arch}:\n{output.log}"
                    )
                objects[group] = without_unused_variables(with_library_names(output.code))
                cache.put(keys[group], (objects[group],))
    return tuple(objects[group] for group in jobs)


def recorder_object(compiler: Compiler, arch: str) -> bytes:
    """The relocatable cubin that a traced build calls."""
    headers = {"recorder.cuh": (_INCLUDE / "recorder.cuh").read_text()}
    job = CompileJob(
        (_INCLUDE / "recorder.cu").read_text(), headers, arch, "cubin", True, (), _FLAGS
    )

    def build() -> Entry:
        output = run_step(functools.partial(compiler.compile, job), compiler.is_slow)
        if not output.code:
            raise CompileError(f"the trace recorder did not build for {arch}:\n{output.log}")
        return (output.code,)

    return user_cache().fetch(cache_key("recorder", compiler.identity(), job), build)[0]


def _group(primitive: Call) -> str:
    """The object that holds a primitive's wrapper, named as a progress message shows it."""
    if primitive.family.is_recent:  # a release that lacks it can still build the others
        return f"newer {primitive.family.operation} calls"
    if primitive.family.kind == "barrier":
        return "barriers"
    if primitive.family.kind == "collective":
        return primitive.name
    if primitive.has_parameter("sst"):
        return "strided transfers"
    if primitive.has_parameter("ivars"):
        return "waits on many variables"
    return "point-to-point calls" if primitive.scope == "thread" else "warp and block transfers"


def _job(group: str, arch: str) -> CompileJob:
    include = installation.require_nvshmem().include
    return CompileJob(_source(group), {}, arch, "cubin", True, (include,), _FLAGS)


@functools.cache
def _source(group: str) -> str:
    table = device_api.calls()
    members = [call for call in table.values() if _group(call) == group and call.primitive == call]
    watch = (_INCLUDE / "watch.cuh").read_text()
    return "\n".join([real_headers.PRELUDE, _includes(members[0]), watch, *map(wrapper, members)])


def _includes(call: Call) -> str:
    """The #include lines that a wrapper needs.

    Two thirds of the time that nvshmem.h takes goes into collectives, so unused ones are skipped.
    """
    if not call.family.is_collective:
        shortcut = "#include <device/nvshmemx_defines.h>"
    else:
        # The headers stamp out each typed collective with one of these macros.
        is_reduction = "reduce" in call.name
        lists = [] if is_reduction else ["BITWISE_REDUCE", "STANDARD_REDUCE", "ARITH_REDUCE"]
        if is_reduction or not call.element.name:
            lists.append("STANDARD_RMA")
        macros = [
            f"NVSHMEMI_REPT_FOR_{name}_TYPES{end}" for name in lists for end in ("", "_WITH_SCOPE2")
        ]
        emptied = "".join(f"#undef {macro}\n#define {macro}(...)\n" for macro in macros)
        shortcut = emptied + _EVERYTHING
    return (
        "#if defined(__CUDACC_RTC__) && __has_include(<device/nvshmemx_defines.h>)\n"
        f"#include <device/nvshmem_defines.h>\n{shortcut}\n#else\n{_EVERYTHING}\n#endif"
    )
