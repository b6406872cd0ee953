"""The few questions that the compiler asks of PTX, answered without parsing it."""

from __future__ import annotations

import re
from collections.abc import Callable, Set

from ..nvshmem.device_api import Call, primitive_of

_NAME = r"[A-Za-z_$][\w$]*"
_DEFINITION = re.compile(
    rf"^(?:\.(?:visible|weak) )?\.(?P<kind>entry|func)\s+(?:\([^)]*\)\s*)?(?P<name>{_NAME})"
    r"\s*(?:\((?P<parameters>[^)]*)\))?[^;{]*\{",
    re.MULTILINE,
)
_TOP_LEVEL = re.compile(r"^\.(?:extern|visible|weak|func|entry)\b", re.MULTILINE)
_PARAMETER = re.compile(r"\.param[^,]*?\.[bsuf](\d+)[^,\[]*(?:\[(\d+)\])?")
_EXTERNAL = re.compile(rf"^\.extern \.func\s+(?:\([^)]*\)\s*)?({_NAME})", re.MULTILINE)
_PROBE_VARIABLE = re.compile(r"^(?:\.\w+ )?\.global .*nvlab_probe.*\n", re.MULTILINE)
_LOCATION = re.compile(r"\.loc\s+(\d+) (\d+)(?:.*inlined_at (\d+) (\d+))?")
FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*?)"', re.MULTILINE)


def entries(ptx: str) -> dict[str, list[int]]:
    """The size of each parameter, by kernel symbol."""
    return {
        found["name"]: [
            int(bits) // 8 * int(length or 1)
            for bits, length in _PARAMETER.findall(found["parameters"] or "")
        ]
        for found in _DEFINITION.finditer(ptx)
        if found["kind"] == "entry"
    }


def primitives(ptx: str) -> list[Call]:
    """The primitives of the device API that the code calls."""
    return [call for name in _EXTERNAL.findall(ptx) if (call := primitive_of(name))]


def synchronising(ptx: str) -> set[str]:
    """The functions that can wait for another block or PE, directly or through a call."""
    # A grid-wide barrier finds its workspace through %envreg1 and %envreg2.
    blocking = {"envreg1", *(call.symbol for call in primitives(ptx) if call.family.blocks)}
    return reaching(ptx, blocking)


def reaching(ptx: str, names: Set[str]) -> set[str]:
    """The functions that use one of these names, directly or through a call."""
    if not names:
        return set()
    starts = list(_DEFINITION.finditer(ptx))
    bodies = {found["name"]: _body(ptx, found.end()) for found in starts}
    devices = {found["name"] for found in starts if found["kind"] == "func"}
    callees = {
        name: set(re.findall(_NAME, body)) | (devices if ".callprototype" in body else set())
        for name, body in bodies.items()
    }
    reached = set(names)
    while more := {name for name in bodies.keys() - reached if callees[name] & reached}:
        reached |= more
    return reached & bodies.keys()


def with_bodies(ptx: str, rewrite: Callable[[str, str], str]) -> str:
    """`rewrite` takes each function's name and body, and returns the body to use."""
    parts, position = [], 0
    for found in _DEFINITION.finditer(ptx):
        start, end = found.end(), _body_end(ptx, found.end())
        parts += [ptx[position:start], rewrite(found["name"], ptx[start:end])]
        position = end
    return "".join(parts) + ptx[position:]


def with_declarations(ptx: str, declarations: str) -> str:
    """They go on the end of the header's last line."""
    return re.sub(r"^\.address_size 64", rf"\g<0>{declarations}", ptx, count=1, flags=re.MULTILINE)


def _body(ptx: str, start: int) -> str:
    return re.sub("//.*", "", ptx[start : _body_end(ptx, start)])


def _body_end(ptx: str, start: int) -> int:
    following = _TOP_LEVEL.search(ptx, start)
    return following.start() if following else len(ptx)


def without_probe(ptx: str) -> str:
    """Drop the probe's variables, and keep the linker from dropping kernels that only it named."""
    stripped = _PROBE_VARIABLE.sub("", ptx)
    if ".debug_info" in ptx and "nvlab_probe" in stripped:  # a debug build refers to them
        stripped = ptx
    return with_visible_kernels(stripped)


def with_visible_kernels(ptx: str) -> str:
    return re.sub(r"^[ \t]*(?:\.weak )?\.entry ", ".visible .entry ", ptx, flags=re.MULTILINE)


def origins(ptx: str, position: int) -> list[tuple[str, int]]:
    """The files and lines that the PTX before this offset came from, nearest first."""
    files = dict(FILE.findall(ptx))
    places = []
    for found in reversed(list(_LOCATION.finditer(ptx, max(0, position - 4000), position))):
        places += [(found[1], found[2])] + ([(found[3], found[4])] if found[3] else [])
    return [(files.get(index, ""), int(line)) for index, line in places]
