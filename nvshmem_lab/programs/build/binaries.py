"""A program as its backend runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...compiler.ptx.recording import kernels_by_site, with_recorder
from ...compiler.ptx.sites import Site
from ..job import CpuProgram, GpuProgram
from .sources import CompiledSources


class Recording(NamedTuple):
    """What a trace needs of a build. The recorder's site n is at n - 1, with the kernels there."""

    sites: Sequence[Site]
    kernels: Mapping[int, frozenset[str]]


class Binary(NamedTuple):
    """A built program. Only a traced one has a `recording`."""

    program: CpuProgram | GpuProgram
    compiled: CompiledSources
    recording: Recording | None


def device_code(compiled: CompiledSources, is_traced: bool) -> tuple[str, Recording | None]:
    ptx = compiled.ptx()
    if not is_traced:
        return ptx, None
    numbers: dict[Site, int] = {}
    ptx = with_recorder(ptx, compiled.sources.unit.file_named, numbers)
    return ptx, Recording(tuple(numbers), kernels_by_site(ptx))
