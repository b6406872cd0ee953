"""Prepares the quick build's PTX for the GPU's wrappers, which say where a thread waits or fails.

It is done to the PTX, and not in the slim header, because the CPU backend runs that same PTX.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..nvshmem.device_api import Call
from ..nvshmem.wrapper_text import takes_site
from . import ptx_text
from .locator import LOC, FileFilter, Locator

# The variables of include/watch.cuh. The linker refuses a size that differs from theirs.
SETUP, SETUP_BYTES = "nvlab_setup", 48
FLAGS, FLAGS_BYTES = "nvlab_flags", 12
_VARIABLES = (
    f" .visible .const .align 8 .b8 {SETUP}[{SETUP_BYTES}];"
    f" .visible .global .align 4 .b8 {FLAGS}[{FLAGS_BYTES}];"
)

_USE = re.compile(
    LOC + r"|(?P<head>(?:(?P<extern>^\.extern \.func)|\bcall(?:\.uni)?)\s+(?:\([^)]*\)[\s,]*)?"
    r"(?P<symbol>nvlab_\w+)[\s,]*\()(?P<list>[^)]*)\)",
    re.MULTILINE,
)
# The instructions by which a thread learns that another one's wait is over.
_MEETING = re.compile(
    r'(?<![\w$./"])(?:(?:bar|barrier|vote)(?:\.\w+)*?\.(?:sync|red)|shfl\.sync\.idx)\b[^;"]*;'
)
# At block scope the load can be served by the multiprocessor's own cache.
_GUARD = (
    " { .reg .b32 nvlab_flag; .reg .pred nvlab_is_set;"
    f" ld.relaxed.cta.global.u32 nvlab_flag, [{FLAGS}];"
    " setp.ne.u32 nvlab_is_set, nvlab_flag, 0; @nvlab_is_set exit; }"
)


class Site(NamedTuple):
    """A call of the primitive `symbol`. `line` is 0 if no line of the user's is known."""

    symbol: str
    file: str
    line: int


class Sites(NamedTuple):
    """Site n is `calls[n - 1]`.

    `waiting` are the functions that can reach a wait that can be cancelled. `exchanging` are
    those that can reach a collective other than a barrier.
    """

    calls: tuple[Site, ...] = ()
    waiting: frozenset[str] = frozenset()
    exchanging: frozenset[str] = frozenset()


def with_sites(ptx: str, is_users_file: FileFilter) -> tuple[str, Sites]:
    """Every line of the PTX keeps its number."""
    called = ptx_text.primitives(ptx)
    if not called:
        return ptx, Sites()
    primitives = {call.symbol: call for call in called if takes_site(call)}
    waits = {name for name, call in primitives.items() if call.family.kind in ("wait", "test")}
    exchanges = {name for name, call in primitives.items() if call.family.kind == "collective"}
    waiting, exchanging = (ptx_text.reaching(ptx, names) for names in (waits, exchanges))
    numberer = _Numberer(Locator(ptx, is_users_file), primitives)
    ptx = _USE.sub(numberer.rewrite, _guarded(ptx, waiting))
    ptx = ptx_text.with_declarations(ptx, _VARIABLES)
    return ptx, Sites(tuple(numberer.numbers), frozenset(waiting), frozenset(exchanging))


def _guarded(ptx: str, waiting: set[str]) -> str:
    """A thread that is cancelled exits, which lets its block through the next barrier. Stop it."""
    if not waiting:
        return ptx
    spared = ptx_text.entries(ptx).keys() - waiting
    return ptx_text.with_bodies(
        ptx, lambda name, body: body if name in spared else _MEETING.sub(rf"\g<0>{_GUARD}", body)
    )


class _Numberer:
    """Goes through the PTX in order, and gives each call its site as one more argument."""

    def __init__(self, locator: Locator, primitives: Mapping[str, Call]) -> None:
        self.numbers: dict[Site, int] = {}
        self._locator, self._primitives = locator, primitives

    def rewrite(self, use: re.Match[str]) -> str:
        if use["loc"]:
            self._locator.move_to(use["loc"])
        if use["symbol"] not in self._primitives:
            return use[0]
        added = ".param .b32 nvlab_site" if use["extern"] else self._number(use["symbol"])
        return f"{use['head']}{use['list']}{', ' if use['list'].strip() else ''}{added})"

    def _number(self, symbol: str) -> int:
        return self.numbers.setdefault(Site(symbol, *self._locator.place), len(self.numbers) + 1)
