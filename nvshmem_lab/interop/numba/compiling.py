"""Runs Numba's compiler for a GPU that it is told of, so with no driver. It imports Numba."""

from __future__ import annotations

import contextlib
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from numba import types
from numba.core.errors import NumbaError
from numba.cuda import compiler, dispatcher
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.error import NvvmError, NvvmSupportError

from ...compiler.frontend.source import SourceFile, plain_text
from ...compiler.toolchain.architectures import arch_number
from ...compiler.toolchain.installation import install_command
from ...errors import CompileError, Unsupported
from ..jit_source import error_at
from .exceptions import report_exceptions
from .linking import define_functions, with_linked_files

_DEVICE_FUNCTION = re.compile(r"^define linkonce_odr .*\)(?!.*inline)", re.MULTILINE)
# Each function has a variable for its environment on the host, which no device code uses.
_ENVIRONMENT = re.compile(r"^\.\w+ \.global [^;\n]* _ZN08NumbaEnv\w+;", re.MULTILINE)
_PIPELINE_STEP = re.compile(r"^\s*(Failed in cuda mode pipeline|During: Pass).*\n?", re.MULTILINE)
_NEEDS_RUNTIME = "Only accept returning of array passed into the function as argument"


class Compiled(NamedTuple):
    """A kernel's PTX, the C names of its NVSHMEM calls, and the user's files that it links."""

    ptx: str
    symbol: str
    calls: list[str]
    files: list[SourceFile]
    is_cooperative: bool


def compile_kernel(kernel: Any, argument_types: Sequence[Any], arch: str) -> Compiled:
    try:
        with global_compiler_lock, _current_device(divmod(arch_number(arch), 10)) as capability:
            return _compile(kernel, argument_types, arch, capability)
    except NumbaError as error:
        raise _located(error, kernel.py_func) from None
    except NvvmSupportError as error:
        raise Unsupported(
            f"Numba needs libNVVM ({error}). In a clone of nvshmem_lab, run: "
            + install_command("numba")
        ) from None
    except NvvmError as error:
        raise CompileError(f"Numba cannot compile {kernel.py_func.__name__}: {error}") from None


def _compile(kernel: Any, argument_types: Sequence[Any], arch: str, capability: Any) -> Compiled:
    settings = kernel.targetoptions
    options = {"fastmath": bool(settings.get("fastmath")), "opt": 3}
    compiled = compiler.compile_cuda(
        kernel.py_func,
        types.void,
        tuple(argument_types),
        lineinfo=True,
        fastmath=options["fastmath"],
        nvvm_options=options,
        cc=capability,
    )
    library = compiled.library
    entry = library.get_function(compiled.fndesc.llvm_func_name)
    ours = library.codegen._create_empty_module("nvshmem_lab")
    report_exceptions(entry, compiled, kernel.py_func, ours)
    compiler.kernel_fixup(entry, False)
    nvvm.set_launch_bounds(entry, settings.get("launch_bounds"))
    calls = define_functions(ours, library.modules)
    # Most device functions have no lines of their own. Inlined, they get that of their call.
    texts = [_DEVICE_FUNCTION.sub(r"\g<0> alwaysinline", str(each)) for each in library.modules]
    target = arch.replace("sm_", "compute_")
    ptx = nvvm.compile_ir([*texts, str(ours)], arch=target, **options).decode().rstrip("\0")
    files = [*(settings.get("link") or ()), *library._linking_files]
    ptx, sources = with_linked_files(_ENVIRONMENT.sub("", ptx), files, arch)
    names = [call.name for call in calls]
    return Compiled(ptx, entry.name, names, sources, library.use_cooperative)


@contextlib.contextmanager
def _current_device(capability: tuple[int, int]) -> Iterator[tuple[int, int]]:
    """Numba asks for the current device at each device function, which would create a context."""
    real = dispatcher.get_current_device
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
    try:
        yield capability
    finally:
        dispatcher.get_current_device = real


def _located(error: Any, function: Any) -> CompileError:
    """Numba's message ends with excerpts of the source, in place of which we show the line."""
    text, file = plain_text(str(error)), function.__code__.co_filename
    message = re.split(
        r'\n\s*(?:File "|During: (?:resolving|typing|lowering))', _PIPELINE_STEP.sub("", text)
    )
    summary = message[0].strip()
    if _NEEDS_RUNTIME in text:
        summary += "\nFor a new view of an array, set NUMBA_CUDA_ENABLE_NRT=1 and restart Python."
    if line := _line_of(error, file):
        return error_at(summary, file, line, 1)
    return CompileError(f"Numba cannot compile {function.__name__}: {summary}")


def _line_of(error: Any, file: str) -> int | None:
    name = re.escape(os.path.basename(file))
    if found := re.search(rf'{name}(?:", line | \()(\d+)', plain_text(str(error))):
        return int(found[1])
    # An error in typing a call names no place, but the constraint that was being solved has one.
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        place = getattr(frame.f_locals.get("self"), "loc", None)
        if getattr(place, "filename", None) == file:
            return getattr(place, "line", None)
    return None
