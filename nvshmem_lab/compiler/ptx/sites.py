"""Prepares the quick build's PTX for the GPU's wrappers, which say where a thread waits or fails.

It is done to the PTX, and not in the slim header, because the CPU backend runs that same PTX.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..nvshmem.wrapper_text import takes_site
from . import ptx_text
from .locator import FileFilter, Locator
from .scanner import Edit, ParenthesisedList, Statement, call_text, edited, instruction_text, scan

# The variables of include/watch.cuh. The linker refuses a size that differs from theirs.
SETUP, SETUP_BYTES = "nvlab_setup", 48
FLAGS, FLAGS_BYTES = "nvlab_flags", 12
_VARIABLES = (
    f" .visible .const .align 8 .b8 {SETUP}[{SETUP_BYTES}];"
    f" .visible .global .align 4 .b8 {FLAGS}[{FLAGS_BYTES}];"
)

# The opcodes by which a thread learns that another one's wait is over.
_SYNCHRONISING = re.compile(r"(?:(?:bar|barrier|vote)(?:\.\w+)*?\.(?:sync|red)|shfl\.sync\.idx)\b")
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
    """A module's table of sites. Site n is `calls[n - 1]`.

    `waiting` are the functions that can reach a wait that can be cancelled. `exchanging` are
    those that can reach a collective other than a barrier.
    """

    calls: tuple[Site, ...] = ()
    waiting: frozenset[str] = frozenset()
    exchanging: frozenset[str] = frozenset()


def with_sites(ptx: str, is_users_file: FileFilter) -> tuple[str, Sites]:
    """The PTX with each call's site as one more argument, and the sites. No line moves."""
    called = ptx_text.primitives(ptx)
    if not called:
        return ptx, Sites()
    primitives = {call.symbol: call for call in called if takes_site(call)}
    waits = {name for name, call in primitives.items() if call.family.kind in ("wait", "test")}
    exchanges = {name for name, call in primitives.items() if call.family.kind == "collective"}
    waiting, exchanging = (ptx_text.reaching(ptx, names) for names in (waits, exchanges))
    module, locator = scan(ptx), Locator(ptx, is_users_file)
    numbers: dict[Site, int] = {}
    edits = [ptx_text.added_declarations(ptx, _VARIABLES)]
    for header in module.headers:
        if header.name in primitives and header.parameters:
            edits.append(_appended(header.parameters, ".param .b32 nvlab_site"))
    for function in module.functions:
        # A cancelled thread exits, which lets its block through the next barrier. Stop it there.
        name, is_kernel = function.header.name, function.header.is_kernel
        is_guarded = name in waiting if is_kernel else bool(waiting)
        for statement in function.statements():
            call = call_text(statement)
            if statement.kind == "loc":
                locator.move_to(statement.text)
            elif call and call.callee in primitives and call.arguments:
                number = numbers.setdefault(Site(call.callee, *locator.place), len(numbers) + 1)
                edits.append(_appended(call.arguments, str(number)))
            elif is_guarded and _synchronises(statement):
                edits.append(Edit.insertion(statement.end, _GUARD))
    return edited(ptx, edits), Sites(tuple(numbers), frozenset(waiting), frozenset(exchanging))


def _appended(listed: ParenthesisedList, item: str) -> Edit:
    return Edit.insertion(listed.end, f", {item}" if listed.items else item)


def _synchronises(statement: Statement) -> bool:
    if statement.kind != "instruction":
        return False
    return bool(_SYNCHRONISING.match(instruction_text(statement).opcode))
