"""Builds a program for the CPU backend: an executable whose calls of CUDA go to a worker."""

from __future__ import annotations

import re
from collections.abc import Set

from ...backends.cpu.code import ObjectCode
from ...backends.cpu.host.backend import NEWEST_ARCH
from ...backends.cpu.host.build import build_program, build_ptx, with_runtime
from ...compiler.frontend.source import SourceFile
from ...compiler.frontend.unit import Unit
from ...compiler.nvshmem.device_api import DeviceCall, calls
from ...compiler.nvshmem.host_api import host_calls
from ...compiler.program import translate_source
from ...compiler.ptx import ptx_text
from ...compiler.toolchain import installation
from ...compiler.toolchain.architectures import arch_number
from ...support.notices import warn
from ...support.wording import listed
from ..cpu.handlers import handler_for
from ..cpu.nvshmem_calls import BARRIER, kernel_name
from ..job import CpuProgram
from .binaries import Binary, device_code
from .lacking import report_lacking
from .linker import REGISTRATION, link, native_job, native_objects
from .objects import symbols_in
from .sources import ProgramSources
from .stubs import Prototype, stub

_NATIVE = (
    "startup.cpp",
    "nvshmem_start.cpp",
    "cpu_connection.cpp",
    "cpu_launches.cpp",
    "cpu_properties.cpp",
)
_GPU_LIBRARIES = "cublas|cufft|curand|cusparse|cusolver|cudnn|cudadevrt|cupti|nccl|npp|nvrtc"
_GPU_LIBRARY = re.compile(rf"({_GPU_LIBRARIES}|nvidia-ml|nvJitLink).*")
_GPU_SYMBOL = re.compile(rf"(_*cuda|cu|nvml|nvJitLink)[A-Z].*|nvshmemx?_.*|({_GPU_LIBRARIES})\w+")
# These order the PEs in ways that native/cpu_mpi.cpp does not tell the checker of.
_UNFOLLOWED_MPI = re.compile(
    r"MPI_(Win_\w+|Start\w*|I?[Mm]recv|\w+some|I?[Nn]eighbor\w+|Alltoallw|Ibarrier|Ibcast|I[br]send"
    r"|I(all|reduce|gather|scatter|scan|exscan|sendrecv)\w*|\w+_c|Ssend|Issend|Probe|Iprobe)"
)
_NO_KERNELS = ".version 8.0\n.target sm_90\n.address_size 64\n"


def build_for_cpu(sources: ProgramSources, is_checked: bool, is_traced: bool) -> Binary:
    arch = sources.arch_for(NEWEST_ARCH)
    arch = NEWEST_ARCH if arch_number(arch) > arch_number(NEWEST_ARCH) else arch
    beside = [native_job(name, sources) for name in _NATIVE]
    compiled = sources.compiled(arch, with_real_headers=False, beside=beside)
    names = [*_NATIVE, *(["cpu_mpi.cpp"] if compiled.mpi else [])]
    natives = native_objects(compiled, names, is_traced)

    defined, needed = set(compiled.defined), set(compiled.undefined)
    for own, others in [
        *((each.defined, each.undefined) for each in natives),
        *(symbols_in(file) for file in sources.flags.linked_files),
    ]:
        defined |= own
        needed |= others
    wanted = {name for name in needed - defined if _GPU_SYMBOL.fullmatch(name)}
    wanted = {name for name in wanted if not name.startswith(REGISTRATION)}
    report_lacking({name for name in wanted if not handler_for(name)}, sources.unit)
    if is_checked and (unfollowed := sorted(filter(_UNFOLLOWED_MPI.fullmatch, needed))):
        warn(
            f"warning: the check does not know what {listed(unfollowed)} can order, so it may "
            "report a race that those prevent."
        )
    libraries = [f"-l{name}" for name in sources.flags.libraries if not _GPU_LIBRARY.match(name)]
    stubs = [stub(_prototype(name)) for name in sorted(wanted)]
    executable = link(compiled, natives, stubs, ["-pie", *libraries])

    ptx, recording = device_code(compiled, is_traced)
    compiled.require_device_definitions(ptx)
    sizes = ptx_text.entries(ptx)
    kernels = build_ptx(ptx or _NO_KERNELS, dict.fromkeys(sizes, ()), sources.unit, is_checked)
    host_kernels, host_sizes = _host_kernels(wanted, is_checked)
    program = CpuProgram(
        executable=executable,
        code=with_runtime(kernels, is_checked),
        host_calls=host_kernels,
        parameter_sizes=sizes | host_sizes,
        nvshmem_version=installation.nvshmem_version(),
    )
    return Binary(program, compiled, recording)


def _prototype(name: str) -> Prototype:
    if name in host_calls():
        return Prototype.of(host_calls()[name])
    handler = handler_for(name)
    return Prototype.of_integers(name, len(handler.converters) if handler else 0)


def _host_kernels(names: Set[str], is_checked: bool) -> tuple[ObjectCode, dict[str, list[int]]]:
    """A kernel of one thread for each call, so that the host's are checked as the device's are."""
    used = {host_calls()[name].call.name for name in names & host_calls().keys()} | {BARRIER}
    wanted = [calls()[name] for name in sorted(used) if calls()[name].family.kind != "query"]
    source = "\n".join(["#include <nvshmem.h>", *map(_host_kernel, wanted)])
    translation = translate_source(source, {}).portable(NEWEST_ARCH)
    no_lines = Unit.of(SourceFile("<host calls>", ""))  # reports name the host's line instead
    return build_program(translation, no_lines, is_checked), ptx_text.entries(translation.ptx)


def _host_kernel(call: DeviceCall) -> str:
    parameters = [f"{c_type} {name}" for c_type, name in call.parameters]
    action = f"{call.name}({', '.join(name for _, name in call.parameters)})"
    if call.result != "void" and not call.family.blocks:
        parameters.append("uint64_t *result")
        # The test tells the checker that the host may act on the value.
        action = (
            f"const auto value = {action}; uint64_t bits = 0; "
            "memcpy(&bits, &value, sizeof(value)); if (bits) *result = bits"
        )
    return (
        f'extern "C" __global__ void {kernel_name(call)}({", ".join(parameters)}) {{ {action}; }}'
    )
