"""`nvshmem-lab`."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import shlex
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import __version__
from .errors import ArgumentError, CompileError, KernelFault, LabError, LaunchTimeout, ProgramError
from .notebook.flags import cuda_kernel_flags, exec_flags
from .views.json_report import json_report

if TYPE_CHECKING:
    from .api.programs import ProgramResult
    from .api.result import Result
    from .api.timing import Timing

_EXEC_STATUSES = (
    "The exit status is 0 for success, 1 if the program failed, faulted or timed out, 2 for bad "
    "arguments, 3 if it did not compile, and 4 if the pool or the machine failed."
)
_STATUSES: list[tuple[tuple[type[BaseException], ...], int]] = [
    ((KernelFault, LaunchTimeout, ProgramError), 1),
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
    commands.add_parser("exec", help="build and run a whole program, as %%%%cuda_program does")
    tutorials = commands.add_parser("tutorials", help="copy the course's notebooks to a folder")
    tutorials.add_argument("folder", type=Path, metavar="DIR", help="files in it are left alone")
    tutorials.set_defaults(run=_tutorials)
    cache = commands.add_parser("cache", help="show or clear the compile cache")
    cache.add_argument("action", nargs="?", choices=["clear"])
    cache.set_defaults(run=_cache)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["exec"]:  # argparse would take the `--` for itself
        return _exec(words[1:])
    options = parser.parse_args(words)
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
    words = [word for word in options.words if word != "--json"]
    wants_json = options.json or "--json" in options.words
    return _reported(lambda: _launch_file(options.file, words), wants_json)


def _exec(words: Sequence[str]) -> int:
    own = list(itertools.takewhile(lambda word: word != "--", words))
    if "-h" in own or "--help" in own:
        print(exec_flags().format_help(), textwrap.fill(_EXEC_STATUSES), sep="\n")
        return 0
    return _reported(lambda: _run_program(words), "--json" in own)


def _reported(action: Callable[[], Any], wants_json: bool) -> int:
    """Runs something on the pool, and gives the exit status. It may return a result."""
    from .api.current import notebook_pool

    result, status, failure = None, 0, None
    try:
        with contextlib.redirect_stdout(sys.stderr if wants_json else sys.stdout):
            result = action()
    except (LabError, KeyboardInterrupt) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        status = next(status for kinds, status in _STATUSES if isinstance(error, kinds))
        result, failure = error.result if isinstance(error, LabError) else None, error
    finally:
        notebook_pool.stop()
    if wants_json:
        print(json_report(status, result, failure))
    return status


def _run_program(words: Sequence[str]) -> ProgramResult:
    from .api.current import notebook_pool
    from .notebook.program_cell import run_with_flags
    from .views.programs.live import PrintedLines

    flags, args = exec_flags().parse_with_rest(words)
    output = PrintedLines(notebook_pool.require(flags.pes, flags.backend).pes, quiet_seconds=0)
    result = run_with_flags(flags.files, args, flags, {}, output)
    for note in result.notes:
        print(note, file=sys.stderr)
    if result.trace:
        print(result.trace)
    return result


def _launch_file(file: Path, words: Sequence[str]) -> Result | Timing | None:
    import numpy

    import nvshmem_lab

    from .notebook.display import LiveViews
    from .notebook.kernel_cell import KernelCells

    line = " ".join(word if "<<<" in word else shlex.quote(word) for word in words)
    return KernelCells({"np": numpy, "nl": nvshmem_lab}, LiveViews()).run_file(file, line)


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
