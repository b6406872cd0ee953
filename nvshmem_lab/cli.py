"""`nvshmem-lab`."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .errors import ArgumentError, CompileError, KernelFault, LabError, LaunchTimeout

_STATUSES: list[tuple[tuple[type[BaseException], ...], int]] = [
    ((KernelFault, LaunchTimeout), 1),
    ((ArgumentError,), 2),
    ((CompileError,), 3),
    ((LabError,), 4),
    ((KeyboardInterrupt,), 130),
]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("nvshmem-lab")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="report what is installed, and how to get the rest")
    doctor.set_defaults(run=_doctor)
    run = commands.add_parser(
        "run",
        help="compile and launch a file, as %%%%cuda_kernel does a cell",
        description="The launch's Python can use np and nl. The flags are those of %%cuda_kernel.",
        epilog="The exit status is 0 for success, 1 if the kernel faulted or timed out, 2 for bad "
        "arguments, 3 if it did not compile, and 4 if the pool or the machine failed.",
    )
    run.add_argument("file", type=Path, metavar="FILE")
    run.add_argument("words", nargs=argparse.REMAINDER, metavar="['LAUNCH'] [flags]")
    run.set_defaults(run=_run)
    tutorials = commands.add_parser("tutorials", help="copy the course's notebooks to a folder")
    tutorials.add_argument("folder", type=Path, metavar="DIR", help="files in it are left alone")
    tutorials.set_defaults(run=_tutorials)
    cache = commands.add_parser("cache", help="show or clear the compile cache")
    cache.add_argument("action", nargs="?", choices=["clear"])
    cache.set_defaults(run=_cache)
    options = parser.parse_args(arguments)
    try:
        return int(options.run(options))
    except LabError as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1


def _doctor(options: argparse.Namespace) -> int:
    from .doctor import examine

    checks = examine()
    for check in checks:
        print(f"{check.name:<9} {'ok' if check.is_ok else '--'}  {check.text}")
    return int(any(check.is_required and not check.is_ok for check in checks))


def _run(options: argparse.Namespace) -> int:
    import numpy

    import nvshmem_lab

    from .api.current import notebook_pool
    from .notebook.display import LiveViews
    from .notebook.kernel_cell import KernelCells

    line = " ".join(word if "<<<" in word else shlex.quote(word) for word in options.words)
    try:
        KernelCells({"np": numpy, "nl": nvshmem_lab}, LiveViews()).run_file(options.file, line)
    except (LabError, KeyboardInterrupt) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return next(status for kinds, status in _STATUSES if isinstance(error, kinds))
    finally:
        notebook_pool.stop()
    return 0


def _tutorials(options: argparse.Namespace) -> int:
    from .support.paths import absolute, printable
    from .tutorials import copy_to

    absolute(options.folder)  # it raises if the current folder is needed and gone
    for path, outcome in copy_to(options.folder):
        print(f"{printable(path)}: {outcome}")
    return 0


def _cache(options: argparse.Namespace) -> int:
    from .compiler.toolchain.cache import user_cache

    cache = user_cache()
    if options.action == "clear":
        cache.trim(0)
    print(cache)
    return 0


if __name__ == "__main__":
    sys.exit(main())
