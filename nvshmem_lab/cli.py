"""`nvshmem-lab`."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .errors import ArgumentError, CompileError, Finding, KernelFault, LabError, LaunchTimeout
from .notebook.flags import cuda_kernel_flags
from .views.json_report import json_report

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
        epilog=_run_epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("--json", action="store_true", help="print the findings as JSON, and no more")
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


def _run_epilog() -> str:
    _, _, flags = cuda_kernel_flags().format_help().partition("options:\n")
    statuses = textwrap.fill(
        "The exit status is 0 for success, 1 if the kernel faulted or timed out, 2 for bad "
        "arguments, 3 if it did not compile, and 4 if the pool or the machine failed."
    )
    return f"flags, after FILE:\n{flags}\n{statuses}"


def _run(options: argparse.Namespace) -> int:
    wants_json = options.json or "--json" in options.words
    words = [word for word in options.words if word != "--json"]
    findings: list[Finding] = []
    status, failure = 0, None
    try:
        with contextlib.redirect_stdout(sys.stderr if wants_json else sys.stdout):
            findings = _launch_file(options.file, words)
    except (LabError, KeyboardInterrupt) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        status = next(status for kinds, status in _STATUSES if isinstance(error, kinds))
        failure = error
    if wants_json:
        print(json_report(status, findings, failure))
    return status


def _launch_file(file: Path, words: Sequence[str]) -> list[Finding]:
    import numpy

    import nvshmem_lab

    from .api.current import notebook_pool
    from .notebook.display import LiveViews
    from .notebook.kernel_cell import KernelCells

    line = " ".join(word if "<<<" in word else shlex.quote(word) for word in words)
    try:
        return KernelCells({"np": numpy, "nl": nvshmem_lab}, LiveViews()).run_file(file, line)
    finally:
        notebook_pool.stop()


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
