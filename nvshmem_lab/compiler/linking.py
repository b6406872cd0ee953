"""PTX to the cubin that a GPU loads."""

from __future__ import annotations

import functools

from . import device_api, diagnostics, ptx_text, real_headers, recording, toolchain
from .cache import Entry, cache_key, user_cache
from .options import Options
from .tools import Compiler, Link, compiler_named
from .tools.steps import run_step
from .translation import Translation
from .unit import Unit
from .wrappers import RECORDER_NEEDS, recorder_object, wrapper_objects

# Assembling more PTX than this takes seconds, so it runs where it can be interrupted.
_LONG_PTX = 400_000


def link(translation: Translation, unit: Unit, options: Options) -> bytes:
    compiler = compiler_named(options.compiler)
    request = Link(translation.ptx, options.arch, flags=options.flags)
    nvshmem = toolchain.require_nvshmem() if translation.uses_nvshmem else None
    if nvshmem:
        request = request._replace(
            ptx=real_headers.with_library_names(request.ptx.encode()).decode(),
            objects=_objects(request.ptx, compiler, options.arch),
            library=nvshmem.device_library,
        )

    def build() -> Entry:
        step = functools.partial(compiler.link, request)
        is_slow = compiler.is_slow or len(request.ptx) > _LONG_PTX
        output = run_step(step, is_slow)
        if not output.code:
            raise diagnostics.compile_error(diagnostics.from_linker(output.log, request.ptx, unit))
        return (output.code,)

    settings = (compiler.identity(), nvshmem, request.arch, request.flags)
    return user_cache().fetch(cache_key("link", settings, request.ptx, *request.objects), build)[0]


def _objects(ptx: str, compiler: Compiler, arch: str) -> tuple[bytes, ...]:
    primitives = ptx_text.primitives(ptx)
    if recording.RECORD not in ptx:
        return wrapper_objects(primitives, compiler, arch)
    primitives += [device_api.calls()[name] for name in RECORDER_NEEDS]
    return (*wrapper_objects(primitives, compiler, arch), recorder_object(compiler, arch))
