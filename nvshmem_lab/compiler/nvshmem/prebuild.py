"""Builds the wrappers before a kernel needs them: in the background, or for `cache warm`.

Every process that takes part, of whichever notebook, walks the same list and passes over what is
cached or claimed.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import sys
from collections.abc import Iterator

from ...errors import Unsupported
from ...support import background
from ...support.memory import available_memory
from ...support.paths import printable
from ...support.processes import python_command, usable_cores
from ...support.wording import byte_size
from ..toolchain import installation
from ..toolchain.architectures import arch_number
from ..toolchain.cache import Cache, cache_key, user_cache
from ..toolchain.children import run_in_child, run_in_children
from ..toolchain.compilers import ToolOutput, compiler_named
from .device_library import library_objects, library_problem
from .wrapper_groups import groups
from .wrappers import WrapperBuilder

# The wrappers take a fifth of this, and must not push the user's own entries out.
_LEAST_CACHE_BYTES = 512 << 20
# A process and its precompiled header take a quarter of this.
_MEMORY_FOR_EACH = 3 << 29
_COMMON_ELEMENTS = ("", "mem", "uint32", "int32", "float", "double", "uint64", "int64")
_COMMON_VARIANTS = ("", "alltoall", "fcollect", "sum", "max", "min")


@functools.cache
def prebuild_in_background(arch: str) -> None:
    """Once in a process, unless it is turned off or the cache cannot keep the result."""
    is_wanted = background.may_work_ahead() and user_cache().limit >= _LEAST_CACHE_BYTES

    def commands() -> list[list[str]]:
        count = 0 if library_problem(arch) else _process_count(missing_groups(arch))
        return [python_command(__name__, arch, os.getpid())] * count

    if is_wanted:
        background.start(commands)


def prebuild(arch: str) -> None:
    """Build all that is missing, and wait for it."""
    if problem := library_problem(arch):
        raise Unsupported(problem)
    cache = user_cache()
    if cache.limit < _LEAST_CACHE_BYTES:
        raise Unsupported(
            f"the cache's limit of {byte_size(cache.limit)} is too small to keep all wrappers: "
            f"set NVSHMEM_LAB_CACHE_MB to at least {_LEAST_CACHE_BYTES >> 20}"
        )
    task = functools.partial(_build_missing, arch)
    list(run_in_children([task] * _process_count(missing_groups(arch))))
    # What is left has failed, or is claimed by a background process that may stand still for long.
    if missing_groups(arch) and (log := run_in_child(functools.partial(task, False)).log):
        raise Unsupported(log)


def missing_groups(arch: str) -> list[str]:
    builder, cache = WrapperBuilder(compiler_named("nvrtc"), arch), user_cache()
    return [group for group in _in_order() if builder.key(group) not in cache]


def _in_order() -> list[str]:
    """The groups that every supported NVSHMEM has, the likeliest first."""

    def rank(group: str) -> tuple[bool, ...]:
        call = groups()[group][0]
        return (
            call.family.kind == "collective",
            call.element.name not in _COMMON_ELEMENTS or call.variant not in _COMMON_VARIANTS,
            call.family.operation == "reducescatter",
            call.scope == "warp",
        )

    return sorted(
        (name for name, calls in groups().items() if not calls[0].family.is_recent), key=rank
    )


def _process_count(missing: list[str]) -> int:
    return min(len(missing), usable_cores(), max(1, available_memory() // _MEMORY_FOR_EACH))


def _build_missing(arch: str, heeds_claims: bool = True) -> ToolOutput:
    """The log tells of the first failure."""
    builder, cache = WrapperBuilder(compiler_named("nvrtc"), arch), user_cache()
    unwritable = ToolOutput(b"", f"cannot write the compile cache in {printable(cache.folder)}")
    with _claim(cache, cache_key("library", arch)) as is_ours:
        if is_ours:
            library_objects(installation.require_nvshmem(), arch_number(arch))
    failures = []
    for group in _in_order():
        key = builder.key(group)
        with _claim(cache, key) as is_ours:
            if key in cache or (heeds_claims and not is_ours):
                continue
            is_collective = groups()[group][0].family.kind == "collective"
            output = builder.task(group, is_one_of_many=is_collective)()
            if output.code:
                cache.put(key, (output.code,))
                if key not in cache:
                    return unwritable
            else:
                failures.append(str(builder.failure(group, output.log)))
                if not is_collective:  # so the hundreds of those would fail too
                    break
    return ToolOutput(b"", failures[0] if failures else "")


@contextlib.contextmanager
def _claim(cache: Cache, key: str) -> Iterator[bool]:
    """Locks the key's byte of a shared file, and says whether no other process had it."""
    with contextlib.ExitStack() as stack:
        is_ours = True
        try:
            cache.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = os.open(cache.folder / cache_key("claims"), os.O_WRONLY | os.O_CREAT, 0o600)
            stack.callback(os.close, file)
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(key[:7], 16))
        except OSError as error:  # with no locks, work is at worst done twice
            is_ours = not isinstance(error, BlockingIOError)
        yield is_ours


if __name__ == "__main__":
    background.enter(parent_pid=int(sys.argv[2]))
    _build_missing(sys.argv[1])
