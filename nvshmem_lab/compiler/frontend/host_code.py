"""Tells host code from device code, and cuts a whole program down to what NVRTC can compile."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

from tree_sitter import Node

from ...errors import Diagnostic
from . import syntax
from .source import SourceFile

_HOST_HEADER = re.compile(
    r"""(?:[io]*stream|fstream|sstream|iomanip|vector|string|string_view|list|deque|queue|stack|set
        |map|unordered_\w+|memory|random|thread|mutex|future|chrono|exception|stdexcept|filesystem
        |c?errno|c?signal|c?ctype|mpi|omp|nccl|unistd|getopt|pthread|fcntl|cuda_profiler_api
        |sys/\w+|nvtx3/\w+|nvToolsExt)(?:\.h|\.hpp)?""",
    re.VERBOSE,
)
_INCLUDE = re.compile(r"""^[ \t]*#[ \t]*include[ \t]*[<"](.+?)[>"]""", re.MULTILINE)
_LOOKS_LIKE_HOST = re.compile(r"\bmain\s*\(|<<<")
_WORD = re.compile(r"\w+")


def without_host_code(file: SourceFile) -> tuple[SourceFile, list[Diagnostic]]:
    """The file with its host code blanked, and a warning if there was any."""
    if not _LOOKS_LIKE_HOST.search(file.code):
        return file, []
    items = [item for item, _ in syntax.top_level(syntax.parse(file.text))]
    unused = _not_reached_from_device(items, _device_marks([file]))
    entry = next((item for item in unused if _is_host_entry(item)), None)
    if entry is None:
        return file, []
    data = bytearray(file.text.encode())
    for item in unused:
        span = slice(item.start_byte, item.end_byte)
        data[span] = re.sub(rb"[^\n]", b" ", data[span])
    text = _INCLUDE.sub(lambda m: "" if _HOST_HEADER.fullmatch(m[1]) else m[0], data.decode())
    message = f"{_name(entry)}() and other host code is left out: only the kernels are compiled"
    if any(_name(item) == "main" for item in unused):
        message += ". To run the whole program, use %%cuda_program or pool.run_program"
    warning = Diagnostic(message, "warning", file.name, entry.start_point.row + 1)
    return dataclasses.replace(file, text=text), [warning]


def is_in_device_function(file: SourceFile, line: int, others: Iterable[SourceFile]) -> bool:
    """Whether a line is surely device code. One that calls a macro outside a function is not."""
    text = file.line(line)
    point = (max(line - 1, 0), len(text) - len(text.lstrip()))
    node = syntax.parse(file.text).descendant_for_point_range(point, point)
    while node and node.type != "function_definition":
        node = node.parent
    head = _code(node).partition("{")[0] if node else ""
    return not _device_marks(others).isdisjoint(_WORD.findall(head))


def _device_marks(files: Iterable[SourceFile]) -> set[str]:
    marks = {"__global__", "__device__", "__constant__", "__shared__"}
    for macro in (each for file in files for each in syntax.MACRO.finditer(file.code)):
        if marks.intersection(_WORD.findall(macro["body"])):
            marks.add(macro["name"])
    return marks


def _not_reached_from_device(items: list[Node], marks: set[str]) -> list[Node]:
    words = {item.id: set(_WORD.findall(_code(item))) for item in items}
    unused = [item for item in items if _name(item) and not marks & words[item.id]]
    while True:
        left_out = {item.id for item in unused}
        used = set().union(*(found for key, found in words.items() if key not in left_out))
        still_unused = [item for item in unused if _name(item) not in used]
        if len(still_unused) == len(unused):
            return unused
        unused = still_unused


def _code(item: Node) -> str:
    return SourceFile("", syntax.text_of(item)).code


def _is_host_entry(item: Node) -> bool:
    return _name(item) == "main" or "<<<" in _code(item)


def _name(item: Node) -> str | None:
    node = syntax.without_template(item)
    if node.type in ("struct_specifier", "class_specifier"):
        return syntax.text_of(node.child_by_field_name("name"))
    if node.type == "using_declaration" and "std::" in syntax.text_of(node):
        return syntax.text_of(node).rstrip("; ").rpartition("::")[2]
    if node.type in ("function_definition", "declaration"):
        return syntax.declared_name(node)
    return None
