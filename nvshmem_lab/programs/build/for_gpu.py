"""Builds a program for a GPU: a library that a worker loads, and its device code apart."""

from __future__ import annotations

import ctypes.util
import dataclasses
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from pickle import PickleBuffer

from ...backends.gpu.code import GpuCode
from ...compiler import linking
from ...compiler.nvshmem.host_api import host_calls
from ...compiler.ptx import ptx_text
from ...compiler.ptx.sites import Sites, with_sites
from ...compiler.toolchain import installation
from ...compiler.toolchain.cache import Entry, cache_key, user_cache
from ...compiler.toolchain.compilers import compiler_named
from ...compiler.toolchain.nvcc import capture
from ...errors import CompileError, Unsupported
from ...support.scratch import scratch_folder
from ..gpu.watched import FINALISE_IN_FULL_BUILD, STREAM_CALLS
from ..job import GpuProgram
from .binaries import Binary, device_code
from .linker import link, native_job, native_objects, run_path
from .sources import CompiledSources, NeedsRealHeaders, ProgramSources
from .stubs import Prototype, wrapper

_NATIVE = ("startup.cpp", "gpu.cpp")
_START = "nvshmem_start.cpp"


def build_for_gpu(sources: ProgramSources, arch: str, is_traced: bool) -> Binary:
    arch, is_full = sources.arch_for(arch), sources.options.build == "full" and not is_traced
    beside = [native_job(name, sources) for name in (*_NATIVE, _START)]
    try:
        compiled = sources.compiled(arch, is_full, beside)
    except NeedsRealHeaders:
        if is_traced:
            raise
        compiled, is_full = sources.compiled(arch, True, beside), True
    ptx, recording = device_code(compiled, is_traced)
    calls_nvshmem = "nvshmem" in ptx if is_full else bool(ptx_text.primitives(ptx))
    calls_nvshmem |= is_full and compiled.uses_nvshmem
    ptx, sites = with_sites(ptx, sources.unit.file_named)
    image = _fatbin(compiled, ptx, calls_nvshmem, sites) if ptx else b""
    code = GpuCode(PickleBuffer(image), calls_nvshmem, arch, sites)
    library = _library(compiled, is_full, is_traced)
    program = GpuProgram(library, code, frozenset(ptx_text.entries(ptx)), is_full)
    return Binary(program, compiled, recording)


def _library(compiled: CompiledSources, is_full: bool, is_traced: bool) -> bytes:
    names = [*_NATIVE, *([] if is_full else [_START]), *(["gpu_launches.cpp"] if is_traced else [])]
    natives = native_objects(compiled, names, is_traced)
    watched = list(_watched(compiled, is_traced))
    defined = (name for each in natives for name in each.defined)
    wrapped = [name.removeprefix("__wrap_") for name in defined if name.startswith("__wrap_")]
    wrapped += [each.name for each in watched]
    flags = ["-shared", "-Wl,-Bsymbolic,-z,defs", *(f"-Wl,--wrap={n}" for n in sorted(wrapped))]
    if compiled.uses_nvshmem:
        device_library = installation.require_nvshmem().device_library
        flags += [str(device_library)] if is_full else []
        flags.append(str(_find_library("nvshmem_host", [device_library.parent])))
    folders = _cuda_library_dirs(compiled.sources)
    for name in compiled.sources.flags.libraries:
        found = _find_library(name, [*map(Path, compiled.sources.flags.library_dirs), *folders])
        flags.append(str(found or f"-l{name}"))
        if found and found.parent.name != "stubs":
            flags += run_path(found.parent)
    if is_full or any(re.match("cu[A-Z]", name) for name in compiled.undefined):
        driver = _find_library("cuda", folders) or f"-l:{ctypes.util.find_library('cuda')}"
        flags.append(str(driver))
    runtime = next(filter(Path.exists, (each / "libcudart_static.a" for each in folders)), None)
    if runtime is None:
        raise Unsupported(f"libcudart_static.a was not found beside {compiled.sources.nvcc.path}")
    return link(compiled, natives, map(wrapper, watched), [*flags, str(runtime)])


def _watched(compiled: CompiledSources, is_traced: bool) -> Iterator[Prototype]:
    """The calls that the worker has to hear of."""
    for name in sorted(compiled.undefined):
        call = host_calls().get(name)
        if name == FINALISE_IN_FULL_BUILD:
            yield Prototype.of_integers(name, 0)
        elif is_traced and call and call.call.family.kind != "query":
            yield Prototype.of(call)
        elif is_traced and name in STREAM_CALLS:
            yield Prototype.of_integers(name, STREAM_CALLS[name].arguments)


def _fatbin(compiled: CompiledSources, ptx: str, calls_nvshmem: bool, sites: Sites) -> bytes:
    sources = compiled.sources
    # nvJitLink is much the quicker, and refuses PTX that is newer than itself.
    is_too_new = sources.nvcc.version() > compiler_named("nvrtc").version()
    options = dataclasses.replace(
        sources.options,
        arch=compiled.arch,
        compiler="nvcc" if is_too_new else "nvrtc",
        flags=sources.flags.compiling,
    )
    cubin = linking.link(ptx, calls_nvshmem, sources.unit, options, sites)

    def pack() -> Entry:
        with scratch_folder() as folder:
            (folder / "cubin").write_bytes(cubin)
            image = f"--image3=kind=elf,sm={compiled.arch.removeprefix('sm_')},file=cubin"
            tool = _toolkit(sources.nvcc.path) / "bin" / "fatbinary"
            done = capture([str(tool), "--create=fatbin", "-64", "--compress=false", image], folder)
            if done.returncode:
                raise CompileError(f"fatbinary failed: {done.stdout}")
            return ((folder / "fatbin").read_bytes(),)

    return user_cache().fetch(cache_key("fatbin", sources.nvcc.identity(), cubin), pack)[0]


@functools.cache
def _toolkit(nvcc: Path) -> Path:
    """The folder that nvcc works from. What is on PATH may be a script that runs it."""
    shown = capture([str(nvcc), "--dryrun", "-c", "unit.cu"]).stdout
    found = re.search(r"^#\$ _HERE_=(.*)", shown, re.MULTILINE)
    return (Path(found[1]) if found else nvcc.resolve().parent).parent


def _cuda_library_dirs(sources: ProgramSources) -> list[Path]:
    toolkit, wheels = _toolkit(sources.nvcc.path), installation.cuda_include_dirs()[0].parents[1]
    own = [toolkit / "lib64", toolkit / "lib", *toolkit.glob("targets/*/lib")]
    own += sorted(Path("/usr/lib").glob("*-linux-gnu"))  # where Debian's toolkit has them
    return [*own, *sorted(wheels.glob("*/lib")), *(folder / "stubs" for folder in own)]


def _find_library(name: str, folders: list[Path]) -> Path | None:
    """Wheels have no link without the version's number, which is all that -l looks for."""
    patterns = (f"lib{name}.so", f"lib{name}.so.*", f"lib{name}.a")
    found = (path for folder in folders for each in patterns for path in sorted(folder.glob(each)))
    return next(found, None)
