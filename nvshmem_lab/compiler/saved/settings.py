"""A saved program's options."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from ...errors import ArgumentError
from ...support.wording import listed
from ..elf.damaged import Damaged
from ..frontend.options import CompileKeywords, Options
from .archive import field

# These only shape the code. Others can name a program to run or a file to write, and nvcc hands
# them to a shell.
_PLAIN_FLAG = re.compile(
    r"""--?(?: (?:Xptxas|ptxas-options)=--?)?
        (?: O\d | G | w | v | U\w+ | device-debug | lineinfo | generate-line-info | use_fast_math
          | restrict | disable-warnings | extra-device-vectorization | warn-spills
          | expt-relaxed-constexpr | (?:expt-)?extended-lambda
          | (?: std | fmad | ftz | prec-div | prec-sqrt | maxrregcount | dopt | dlcm | opt-level
              | diag-(?:suppress|warn|error) | Werror ) = \w[\w+-]*(?:,\d+)* )""",
    re.VERBOSE | re.ASCII,
)


def encode(options: Options) -> dict[str, Any]:
    return {
        "arch": options.arch,
        "arch_was_chosen": options.arch_was_chosen,
        "compiler": options.compiler,
        "build": options.build,
        "defines": dict(options.defines),
        "include_dirs": [str(folder) for folder in options.include_dirs],
        "forced_includes": options.forced_includes,
        "flags": options.flags,
        "instantiate": options.instantiate,
    }


def decode(saved: dict[str, Any], trust: bool) -> Options:
    flags = _strings(saved, "flags")
    if not trust and (unusual := [flag for flag in flags if not _PLAIN_FLAG.fullmatch(flag)]):
        raise Damaged(
            f"it would give the compiler {listed(map(repr, unusual))}, and flags can run commands. "
            "If you trust the file, pass trust=True."
        )
    keywords = CompileKeywords(
        arch=field(saved, "arch", str),
        compiler=field(saved, "compiler", str),
        build=field(saved, "build", str),
        defines=field(saved, "defines", dict),
        instantiate=_strings(saved, "instantiate"),
    )
    try:
        options = Options.from_keywords(keywords)
    except ArgumentError as error:
        raise Damaged(str(error)) from None
    # The user's headers came along. These folders matter only if they are a toolkit's.
    folders = [Path(name) for name in _strings(saved, "include_dirs") if os.path.isdir(name)]
    return dataclasses.replace(
        options,
        arch_was_chosen=field(saved, "arch_was_chosen", bool),
        flags=tuple(flags),
        include_dirs=tuple(folders),
        forced_includes=tuple(_strings(saved, "forced_includes")),
    )


def _strings(saved: dict[str, Any], name: str) -> list[str]:
    items = field(saved, name, list)
    if not all(isinstance(item, str) for item in items):
        raise Damaged(f"its manifest's {name!r} must list strings")
    return items
