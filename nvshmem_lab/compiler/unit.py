"""A source together with the user's headers that it includes, read once.

Later builds of a program, such as another instance of a template, start from this snapshot, so
they cannot see a different header than the first build did.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ..errors import ArgumentError, Diagnostic
from . import syntax
from .host_code import without_host_code
from .options import Options
from .slim_header import HEADER_NAMES
from .source import SourceFile, from_text, read_file

_INCLUDE = re.compile(
    r"""^[ \t]*\#(?:[ \t]|\\\n)*include(?:[ \t]|\\\n)*
        (?P<target><(?P<angled>[^>\n]+)>|"(?P<quoted>[^"\n]+)"|(?P<macro>\w+))""",
    re.MULTILINE | re.VERBOSE,
)
_QUOTED_NAME = re.compile(r"""[<"]([\w./ -]+)[>"]""")
# A folder given with -I may be a toolkit's. Its headers are the compiler's business.
_TOOLKIT_FILES = ("cuda_runtime_api.h", "cuda/std/version", "non_abi/nvshmem_build_options.h")


@dataclass(frozen=True)
class Unit:
    """`files` are as the user wrote them, and `text` and `headers` as the compiler gets them.

    `includes` has for each file the position in `files` of each header that it names.
    """

    main: SourceFile
    files: tuple[SourceFile, ...]
    includes: tuple[Mapping[str, int], ...] = ()
    text: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    system_includes: frozenset[str] = frozenset()
    has_computed_include: bool = False
    words: frozenset[str] = frozenset()
    pastes_tokens: bool = False
    warnings: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, file: SourceFile) -> Unit:
        """For code that we do not compile. Messages take its name and lines from here."""
        return cls(file, (file,))

    @property
    def mentions_nvshmem_header(self) -> bool:
        return not self.system_includes.isdisjoint(HEADER_NAMES)

    @functools.cached_property
    def functions(self) -> list[syntax.Function]:
        elsewhere = [
            function._replace(line=0)
            for file in self.files[1:]
            if "void" in file.text
            for function in syntax.functions(file)
        ]
        return syntax.functions(self.main) + elsewhere

    def file_named(self, name: str) -> SourceFile | None:
        """The user's file that a compiler means by this name."""
        named = [file for file in self.files if name == file.name or name.endswith("/" + file.name)]
        return max(named, key=lambda file: len(file.name), default=None)


def gather(main: SourceFile, options: Options, headers: Mapping[str, str]) -> Unit:
    return _Gatherer(options, _Search(main, options, headers)).unit()


def gather_again(
    files: Sequence[SourceFile], includes: Sequence[Mapping[str, int]], options: Options
) -> Unit:
    """From an earlier unit's `files` and `includes`, with no look at the disk."""
    return _Gatherer(options, _Snapshot(files, includes)).unit()


def check_header_name(name: str) -> None:
    if name in HEADER_NAMES or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
        raise ArgumentError(
            f"a header needs a plain name of its own, like 'ring.cuh', not {name!r}"
        )


class _Finder(Protocol):
    """Knows each file by a key of its own choice. The main file's is 0."""

    def find(self, name: str, includer: Any) -> Hashable | None: ...

    def read(self, key: Any) -> SourceFile: ...


class _Search:
    """A header's key is its path, or its name if its text was given."""

    def __init__(self, main: SourceFile, options: Options, headers: Mapping[str, str]) -> None:
        for name in headers:
            check_header_name(name)
        self._main, self._given = main, headers
        self._folders = [
            folder
            for folder in options.include_dirs
            if not any((folder / name).exists() for name in _TOOLKIT_FILES)
        ]

    def find(self, name: str, includer: int | str | Path) -> str | Path | None:
        if name in self._given:
            return name
        if name in HEADER_NAMES:
            return None
        own = self._main.folder if includer == 0 else getattr(includer, "parent", None)
        paths = (folder / name for folder in [own or Path.cwd(), *self._folders])
        # `<array>` must not find a user's data file of that name.
        return next((path.resolve() for path in paths if path.suffix and path.is_file()), None)

    def read(self, key: int | str | Path) -> SourceFile:
        if isinstance(key, int):
            return self._main
        return read_file(key) if isinstance(key, Path) else from_text(key, self._given[key])


@dataclass
class _Snapshot:
    files: Sequence[SourceFile]
    includes: Sequence[Mapping[str, int]]

    def find(self, name: str, includer: int) -> int | None:
        return self.includes[includer].get(name)

    def read(self, key: int) -> SourceFile:
        return self.files[key]


class _Gatherer:
    def __init__(self, options: Options, finder: _Finder) -> None:
        self._options, self._finder = options, finder
        self._files: list[SourceFile] = []
        self._positions: dict[Hashable, int] = {}
        self._includes: dict[Hashable, dict[str, int]] = {0: {}}
        self._headers: dict[str, str] = {}
        self._system: set[str] = set()
        self._macros = dict(options.defines)
        self._has_computed_include = False

    def unit(self) -> Unit:
        main = self._finder.read(0)
        device_code, warnings = without_host_code(main)
        lines = [f"#define {name} {value}" for name, value in self._options.defines]
        lines += [f"#include {json.dumps(name)}" for name in self._options.forced_includes]
        prologue = SourceFile("<options>", "\n".join(lines), main.folder)
        text = self._rewrite(prologue, 0) + self._rewrite(device_code, 0)
        code = "\n".join(file.code for file in [prologue, device_code, *self._files])
        return Unit(
            main=main,
            files=(main, *self._files),
            includes=tuple(self._includes.values()),
            text=text,
            headers=self._headers,
            system_includes=frozenset(self._system),
            has_computed_include=self._has_computed_include,
            words=frozenset(re.findall(r"[A-Za-z_]\w*", code)),
            pastes_tokens="##" in code,
            warnings=tuple(warnings),
        )

    def _rewrite(self, file: SourceFile, key: Hashable) -> str:
        """The file's text, with each include of a user's header pointed at our copy of it."""
        self._macros |= {m["name"]: m["body"] for m in syntax.MACRO.finditer(file.directives)}
        parts, position = [f"#line 1 {json.dumps(file.name, ensure_ascii=False)}\n"], 0
        for include in _INCLUDE.finditer(file.directives):
            if include["macro"]:
                self._follow_macro(include["macro"], key)
            elif alias := self._alias(include["angled"] or include["quoted"], key):
                parts += [file.text[position : include.start("target")], f'"{alias}"']
                position = include.end("target")
        return "".join(parts) + file.text[position:] + "\n\n"

    def _follow_macro(self, macro: str, includer: Hashable) -> None:
        # Only the compiler knows for sure what this includes. We still want the likely file's
        # words.
        self._has_computed_include = True
        match = _QUOTED_NAME.search(self._macros.get(macro, ""))
        if match and (alias := self._alias(match[1], includer)):
            self._headers.setdefault(Path(match[1]).name, f'#include "{alias}"\n')

    def _alias(self, name: str, includer: Hashable) -> str | None:
        key = self._finder.find(name, includer)
        if key is None:
            self._system.add(name)
            return None
        is_new = key not in self._positions
        # Numbered before it is scanned, since headers may include each other.
        position = self._positions.setdefault(key, len(self._positions) + 1)
        self._includes[includer][name] = position
        alias = f"nvlab_header_{position - 1}.h"
        if is_new:
            self._includes[key] = {}
            self._files.append(file := self._finder.read(key))
            self._headers[alias] = self._rewrite(file, key)
        return alias
