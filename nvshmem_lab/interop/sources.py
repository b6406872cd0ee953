"""Tells which language a Python kernel is written in."""

from __future__ import annotations

from ..compiler.frontend.options import CompileKeywords, Options
from ..compiler.frontend.source import not_a_source
from ..errors import ArgumentError
from ..support.wording import listed
from .cutile import TileSource
from .jit_source import JitSource
from .numba.source import NumbaSource
from .triton.source import TritonSource


def jit_source(source: object, keywords: CompileKeywords, arch: str) -> JitSource:
    """What `pool.compile` does with anything but a text or a path."""
    for kind in (TritonSource, NumbaSource, TileSource):
        if kind.recognises(source):
            if strays := sorted(keywords.keys() - {"arch"}):
                raise ArgumentError(
                    f"a {kind.language} kernel is compiled with no keyword but arch, not "
                    f"{listed(strays)}. Its constants and options go with its arguments."
                )
            return kind(source, Options.from_keywords(keywords, arch))
    raise not_a_source(source)
