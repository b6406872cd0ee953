"""A source together with the user's headers that it includes, read once.

Later builds of a program, such as another instance of a template, start from this snapshot, so
they cannot see a different header than the first build did.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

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
    """`files` are as the user wrote them, and `text` and `headers` as the compiler gets them."""

    main: SourceFile
    files: tuple[SourceFile, ...]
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
    return _Gatherer(options, headers).unit(main)


def check_header_name(name: str) -> None:
    if name in HEADER_NAMES or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", name):
        raise ArgumentError(
            f"a header needs a plain name of its own, like 'ring.cuh', not {name!r}"
        )


class _Gatherer:
    def __init__(self, options: Options, headers: Mapping[str, str]) -> None:
        for name in headers:
            check_header_name(name)
        self._options = options
        self._given = headers
        self._folders = [
            folder
            for folder in options.include_dirs
            if not any((folder / name).exists() for name in _TOOLKIT_FILES)
        ]
        self._files: list[SourceFile] = []
        self._aliases: dict[str | Path, str] = {}
        self._headers: dict[str, str] = {}
        self._system: set[str] = set()
        self._macros = dict(options.defines)
        self._has_computed_include = False

    def unit(self, main: SourceFile) -> Unit:
        device_code, warnings = without_host_code(main)
        lines = [f"#define {name} {value}" for name, value in self._options.defines]
        lines += [f"#include {json.dumps(name)}" for name in self._options.forced_includes]
        prologue = SourceFile("<options>", "\n".join(lines), main.folder)
        text = self._rewrite(prologue) + self._rewrite(device_code)
        code = "\n".join(file.code for file in [prologue, device_code, *self._files])
        return Unit(
            main=main,
            files=(main, *self._files),
            text=text,
            headers=self._headers,
            system_includes=frozenset(self._system),
            has_computed_include=self._has_computed_include,
            words=frozenset(re.findall(r"[A-Za-z_]\w*", code)),
            pastes_tokens="##" in code,
            warnings=tuple(warnings),
        )

    def _rewrite(self, file: SourceFile) -> str:
        """The file's text, with each include of a user's header pointed at our copy of it."""
        self._macros |= {m["name"]: m["body"] for m in syntax.MACRO.finditer(file.directives)}
        parts, position = [f"#line 1 {json.dumps(file.name, ensure_ascii=False)}\n"], 0
        for include in _INCLUDE.finditer(file.directives):
            if include["macro"]:
                self._follow_macro(include["macro"], file)
            elif alias := self._alias(include["angled"] or include["quoted"], file):
                parts += [file.text[position : include.start("target")], f'"{alias}"']
                position = include.end("target")
        return "".join(parts) + file.text[position:] + "\n\n"

    def _follow_macro(self, macro: str, includer: SourceFile) -> None:
        # Only the compiler knows for sure what this includes. We still want the likely file's
        # words.
        self._has_computed_include = True
        match = _QUOTED_NAME.search(self._macros.get(macro, ""))
        if match and (alias := self._alias(match[1], includer)):
            self._headers.setdefault(Path(match[1]).name, f'#include "{alias}"\n')

    def _alias(self, name: str, includer: SourceFile) -> str | None:
        origin = next(self._candidates(name, includer), None)
        if origin is None:
            self._system.add(name)
            return None
        if origin not in self._aliases:
            # Named before it is scanned, since headers may include each other.
            alias = self._aliases[origin] = f"nvlab_header_{len(self._aliases)}.h"
            file = (
                read_file(origin)
                if isinstance(origin, Path)
                else from_text(name, self._given[name])
            )
            self._files.append(file)
            self._headers[alias] = self._rewrite(file)
        return self._aliases[origin]

    def _candidates(self, name: str, includer: SourceFile) -> Iterator[str | Path]:
        if name in self._given:
            yield name
        if name not in HEADER_NAMES:
            paths = (folder / name for folder in [includer.folder or Path.cwd(), *self._folders])
            # `<array>` must not find a user's data file of that name.
            yield from (path.resolve() for path in paths if path.suffix and path.is_file())
