"""PTX or a relocatable cubin to the cubin that a GPU loads."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor

from ..errors import Unsupported
from .frontend import diagnostics
from .frontend.options import Options
from .frontend.unit import Unit
from .nvshmem import device_api, real_headers
from .nvshmem.device_library import library_objects, library_problem
from .nvshmem.wrappers import RECORDER_NEEDS, WrapperBuilder, recorder_object
from .ptx import ptx_text, recording
from .ptx.site_table import with_site_table
from .ptx.sites import Sites
from .toolchain import installation
from .toolchain.architectures import arch_number
from .toolchain.cache import Entry, cache_key, user_cache
from .toolchain.compilers import Compiler, Link, compiler_named
from .toolchain.release import fingerprint
from .toolchain.steps import run_step

# Assembling more PTX than this takes seconds, so it runs where it can be interrupted.
_LONG_PTX = 400_000


def link(ptx: str, uses_nvshmem: bool, unit: Unit, options: Options, sites: Sites) -> bytes:
    compiler = _linker(options)
    request = Link(ptx, options.arch, flags=options.flags)
    if uses_nvshmem:
        request = request._replace(
            ptx=real_headers.with_library_names(ptx.encode()).decode(),
            library=installation.require_nvshmem().device_library,
        )
    return with_site_table(_linked(request, compiler, unit), sites)


def link_object(cubin: bytes, uses_nvshmem: bool, unit: Unit, arch: str) -> bytes:
    library = installation.require_nvshmem().device_library if uses_nvshmem else None
    request = Link("", arch, (real_headers.with_library_names(cubin),), library)
    # A file may be damaged in ways that crash the linker, which had better not be our process.
    return _linked(request, compiler_named("nvrtc"), unit, in_child=True)


def _linker(options: Options) -> Compiler:
    """Unless nvcc was asked for, its PTX is linked like NVRTC's, whose wrappers are at hand."""
    compiler = compiler_named(options.compiler)
    if options.compiler_was_chosen:
        return compiler
    default = compiler_named("nvrtc")
    return default if compiler.version() <= default.version() else compiler


def _linked(request: Link, compiler: Compiler, unit: Unit, in_child: bool = False) -> bytes:
    """The wrappers follow from the PTX and this release, so a cached link need not read them."""

    def build() -> Entry:
        if nvshmem and (problem := library_problem(request.arch)):
            raise Unsupported(problem)
        objects = request.objects
        unpacked: Entry = ()
        is_slow = in_child or compiler.is_slow or len(request.ptx) > _LONG_PTX
        if nvshmem:
            # With an empty cache, the library is unpacked while the wrappers build.
            with ThreadPoolExecutor(1) as thread:
                number = arch_number(request.arch)
                unpacking = None if is_slow else thread.submit(library_objects, nvshmem, number)
                objects += (
                    _wrappers(request.ptx, compiler, request.arch, installed) if request.ptx else ()
                )
            unpacked = unpacking.result() if unpacking else ()
        library = None if unpacked else request.library
        whole = request._replace(objects=objects + unpacked, library=library)
        output = run_step(functools.partial(compiler.link, whole), is_slow)
        if not output.code:
            raise diagnostics.compile_error(diagnostics.from_linker(output.log, request.ptx, unit))
        return (output.code,)

    nvshmem = installation.require_nvshmem() if request.library else None
    installed = nvshmem.identity() if nvshmem else ""
    settings = (fingerprint(), compiler.identity(), installed, request.arch, request.flags)
    return user_cache().fetch(cache_key("link", settings, request.ptx, *request.objects), build)[0]


def _wrappers(ptx: str, compiler: Compiler, arch: str, installed: str) -> tuple[bytes, ...]:
    primitives, builder = ptx_text.primitives(ptx), WrapperBuilder(compiler, arch, installed)
    if recording.RECORD not in ptx:
        return builder.objects(primitives)
    primitives += [device_api.calls()[name] for name in RECORDER_NEEDS]
    return (*builder.objects(primitives), recorder_object(compiler, arch))
