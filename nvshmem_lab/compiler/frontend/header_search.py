"""Finds the user's own headers: on disk, or among the files that an earlier search found."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...errors import ArgumentError
from ...support.paths import current_folder
from ..cpp.includes import Include
from ..nvshmem.slim_header import HEADER_NAMES
from ..toolchain.fallback_headers import fallback_headers
from .options import Options
from .source import SourceFile, from_text, read_file

# A folder given with -I may be a toolkit's or the system's. Its headers are left to the compiler.
_TOOLKIT_FILES = (
    "cuda_runtime_api.h",
    "cuda/std/version",
    "non_abi/nvshmem_build_options.h",
    "stdc-predef.h",
)


class HeaderFinder(Protocol):
    """A source of headers. It knows each file by a key of its own choice; the main file's is 0."""

    def find(self, include: Include, includer: Any) -> Hashable | None: ...

    def read(self, key: Any) -> SourceFile: ...


def check_header_name(name: str) -> None:
    if name in HEADER_NAMES or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
        raise ArgumentError(
            f"a header needs a plain name of its own, like 'ring.cuh', not {name!r}"
        )


def spelling(include: Include) -> str:
    """The key of an include in `Unit.includes`. Forms that may find different files differ."""
    name = f"<{include.name}>" if _may_be_standard(include) else include.name
    return f"next {name}" if include.is_next else name


def _may_be_standard(include: Include) -> bool:
    return include.is_angled and not Path(include.name).suffix


class _Origin(NamedTuple):
    """Where a header was found: its folder, and the first include folder for `#include_next`."""

    folder: Path
    following: int


class DiskSearch:
    """A search of the disk. A header's key is its real path, or its name if its text was given."""

    def __init__(self, main: SourceFile, options: Options, headers: Mapping[str, str]) -> None:
        for name in headers:
            check_header_name(name)
        self._main, self._given, self._folders = main, headers, options.include_dirs
        self._origins: dict[Hashable, _Origin] = {}
        self._toolkits = [
            folder
            for folder in self._folders
            if any(os.path.exists(folder / name) for name in _TOOLKIT_FILES)
        ]

    def find(self, include: Include, includer: int | str | Path) -> str | Path | None:
        name = include.name
        if name in self._given and not include.is_next:
            return name
        if name in HEADER_NAMES or (_may_be_standard(include) and name in fallback_headers()):
            return None
        for folder, following in self._places(include, includer):
            if os.path.isfile(path := folder / name):
                if following and folder in self._toolkits:
                    return None
                key = path.resolve()
                self._origins.setdefault(key, _Origin(path.parent, following))
                return key
        return None

    def read(self, key: int | str | Path) -> SourceFile:
        if isinstance(key, int):
            return self._main
        return read_file(key) if isinstance(key, Path) else from_text(key, self._given[key])

    def _places(self, include: Include, includer: int | str | Path) -> list[_Origin]:
        if os.path.isabs(include.name):
            return [_Origin(Path("/"), 0)]
        listed = [_Origin(folder, index + 1) for index, folder in enumerate(self._folders)]
        if include.is_next:
            origin = self._origins.get(includer)
            return listed[origin.following :] if origin else listed
        if _may_be_standard(include):  # `<vector>` must not find a data file beside the source
            return listed
        return [_Origin(folder, 0) for folder in self._beside(includer)] + listed

    def _beside(self, includer: int | str | Path) -> list[Path]:
        if isinstance(includer, Path):  # as in a compiler, a link's own folder comes first
            return [self._origins[includer].folder, includer.parent]
        folder = (self._main.folder if includer == 0 else None) or current_folder()
        return [folder] if folder else []


@dataclass
class HeaderSnapshot:
    """The files of an earlier search. A header's key is its position."""

    files: Sequence[SourceFile]
    includes: Sequence[Mapping[str, int]]

    def find(self, include: Include, includer: int) -> int | None:
        known = self.includes[includer]
        position = known.get(include.name)
        # A header that was given as text is found by its name, however that is written.
        if position and self.files[position].name == include.name and not include.is_next:
            return position
        return known.get(spelling(include))

    def read(self, key: int) -> SourceFile:
        return self.files[key]
