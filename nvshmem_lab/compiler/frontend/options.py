"""How to compile, checked once and then immutable."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from ...errors import ArgumentError
from ...support.paths import absolute, printable, user_path
from ...support.wording import did_you_mean, listed

DEFAULT_ARCH = "sm_90"
COMPILERS = ("nvrtc", "nvcc")
BUILDS = ("quick", "full")

_MACRO_FLAG = re.compile(r"(?:^| )(?:-D|--define-macro|(-U|--undefine-macro))[= ]?(\w+)")


class CompileKeywords(TypedDict, total=False):
    """The keywords of `compile`.

    arch: "sm_90" and the like; by default the pool's.
    compiler: "nvrtc" or "nvcc"; by default NVRTC, and nvcc for what only that can compile.
    build: "quick" links cached wrappers of NVSHMEM, and "full" inlines its real headers.
    defines: macros. A value of None defines the name as 1.
    include_dirs: where to look for headers.
    headers: the text of headers that are not on disk, by name.
    options: further flags for the compiler.
    instantiate: instances of kernel templates to build, such as "scale<float, 4>".
    """

    arch: str | int | None
    compiler: str | None
    build: str
    defines: Mapping[str, object] | None
    include_dirs: Iterable[str | os.PathLike[str]] | None
    headers: Mapping[str, str] | None
    options: Iterable[str] | None
    instantiate: Iterable[str] | None


@dataclass(frozen=True)
class Options:
    """The settings of one compile."""

    arch: str = DEFAULT_ARCH
    arch_was_chosen: bool = False
    compiler: str = "nvrtc"
    compiler_was_chosen: bool = False
    build: str = "quick"
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[Path, ...] = ()
    forced_includes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    instantiate: tuple[str, ...] = ()

    @classmethod
    def from_keywords(cls, given: CompileKeywords, default_arch: str = DEFAULT_ARCH) -> Options:
        known = CompileKeywords.__annotations__
        for key in given.keys() - known.keys():
            advice = did_you_mean(key, known) or f"The keywords are {listed(known)}."
            raise ArgumentError(f"compile has no keyword {key!r}. {advice}")
        # The scan for headers has to see what the flags say about them.
        flags = _strings(given, "options")
        folders = _strings(given, "include_dirs") + take_option(flags, "-I", "--include-path")
        folders += take_option(flags, "-isystem", "--system-include")
        macros = _take_macros(flags) | _mapping(given, "defines", "{'N': 4}")
        forced_includes = take_option(flags, "-include", "--pre-include")
        for name, text in _mapping(given, "headers", "{'ring.cuh': text}").items():
            if not (isinstance(name, str) and isinstance(text, str)):
                raise ArgumentError(
                    f"headers maps a name to its text, not {name!r} to {type(text).__name__}"
                )
        for name in ("-Xptxas", "--ptxas-options", "-maxrregcount", "--maxrregcount"):
            while name in flags[:-1]:  # nvcc takes the value as the next word too, and NVRTC not
                at = flags.index(name)
                flags[at : at + 2] = [f"{name}={flags[at + 1]}"]
        arch, compiler = given.get("arch"), given.get("compiler")
        return cls(
            arch=_arch(arch or default_arch),
            arch_was_chosen=bool(arch),
            compiler=_choice("compiler", "nvrtc" if compiler is None else compiler, COMPILERS),
            compiler_was_chosen=compiler is not None,
            build=_choice("build", given.get("build", "quick"), BUILDS),
            defines=tuple(_define(*item) for item in macros.items()),
            include_dirs=tuple(map(_folder, folders)),
            forced_includes=tuple(forced_includes),
            flags=tuple(flags),
            instantiate=tuple(_strings(given, "instantiate")),
        )


def _arch(arch: str | int) -> str:
    match = re.fullmatch(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d[af]?)", str(arch))
    if not match:
        raise ArgumentError(f"arch must look like 'sm_90', not {arch!r}")
    return f"sm_{match[1]}{match[2]}"


def _choice(keyword: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise ArgumentError(f"{keyword} must be {listed(map(repr, choices), 'or')}, not {value!r}")
    return value


def _mapping(given: Mapping[str, object], keyword: str, example: str) -> dict[str, object]:
    value = given.get(keyword) or {}
    if not isinstance(value, Mapping):
        raise ArgumentError(
            f"{keyword} must be a dict such as {example}, not {reprlib.repr(value)}"
        )
    return dict(value)


def _take_macros(flags: list[str]) -> dict[str, object]:
    """Remove each -D from the flags, and return the macros that no later -U undoes."""
    is_undone = {name: bool(undo) for undo, name in _MACRO_FLAG.findall(" ".join(flags))}
    defines = [flag.partition("=") for flag in take_option(flags, "-D", "--define-macro")]
    return {
        name: value if equals else None
        for name, equals, value in defines
        if not is_undone.get(name.partition("(")[0])
    }


def _define(name: str, value: object) -> tuple[str, str]:
    text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
    is_one_line = "\n" not in text and not text.endswith("\\")
    if not (re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)) and is_one_line):
        raise ArgumentError(f"cannot define {name!r} as {text!r}: a macro is a name and one line")
    return name, text


def _folder(name: str) -> Path:
    folder = absolute(user_path(name))
    if not os.path.isdir(folder):
        raise ArgumentError(
            f"the include folder {printable(name)} does not exist (looked for {printable(folder)})"
        )
    return folder


def _strings(given: Mapping[str, object], keyword: str) -> list[str]:
    value = given.get(keyword) or ()
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    texts = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    if len(texts) < len(items):
        raise ArgumentError(f"{keyword} must be a list of strings, not {reprlib.repr(value)}")
    return texts


def take_option(flags: list[str], short: str, long: str) -> list[str]:
    """Remove an option from the flags, in any of its spellings, and return its values."""
    values, rest, remaining = [], [], iter(flags)
    for flag in remaining:
        if flag in (short, long):
            values.append(next(remaining, ""))
        elif match := re.fullmatch(rf"(?:{long}[= ]|{short}[= ]?)(.+)", flag, re.DOTALL):
            values.append(match[1])
        else:
            rest.append(flag)
    flags[:] = rest
    return values
