"""`nvshmem-lab`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .errors import LabError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("nvshmem-lab")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="report what is installed, and how to get the rest")
    doctor.set_defaults(run=_doctor)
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


def _tutorials(options: argparse.Namespace) -> int:
    from .tutorials import copy_to

    for path, outcome in copy_to(options.folder):
        print(f"{path}: {outcome}")
    return 0


def _cache(options: argparse.Namespace) -> int:
    from .compiler.cache import user_cache

    cache = user_cache()
    if options.action == "clear":
        cache.trim(0)
    print(cache)
    return 0


if __name__ == "__main__":
    sys.exit(main())
