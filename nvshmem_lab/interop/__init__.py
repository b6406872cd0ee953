"""Kernels that are written in Python, and compiled by their own packages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..compiler.frontend.options import CompileKeywords, Options
from ..compiler.frontend.source import not_a_source
from ..errors import ArgumentError
from ..support.wording import listed
from .cutile import TileKernel
from .jit import JitKernel
from .triton import TritonKernel

if TYPE_CHECKING:
    from ..api.pool import Pool


def adopt(source: object, keywords: CompileKeywords, pool: Pool) -> JitKernel:
    """What `pool.compile` does with anything but a text or a path."""
    for kind in (TritonKernel, TileKernel):
        if kind.recognises(source):
            if strays := sorted(keywords.keys() - {"arch"}):
                raise ArgumentError(
                    f"a {kind.language} kernel is compiled with no keyword but arch, not "
                    f"{listed(strays)}. Its constants and options go with its arguments."
                )
            return kind(source, Options.from_keywords(keywords, pool.arch), pool)
    raise not_a_source(source)
