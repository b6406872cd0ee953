"""Turns the logs of compilers and linkers into messages about the user's own lines."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from ...errors import CompileError, Diagnostic
from ..ptx import ptx_text
from ..ptx.demangle import demangle
from .hints import hint_for
from .source_warnings import warnings_about
from .unit import Unit

_SHOWN_ERRORS = 8
_SEVERITY = r"(?:catastrophic |fatal |internal )?(?P<severity>error|warning)(?: #[\w-]+)?"
_HEADLINE = re.compile(
    rf"^(?:(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<gcc_line>\d+):\d+)|At end of source): "
    rf"{_SEVERITY}: (?P<message>.*)$",
    re.MULTILINE,
)
_EXCERPT = re.compile(r"^(?P<text>.*)\n(?P<indent>[ \t]*)\^", re.MULTILINE)
_INSTANTIATED_AT = re.compile(r"at line (\d+)(?: of (.+))?$", re.MULTILINE)
_LINKER_ERROR = re.compile(r"(?:line (\d+); )?(?:error|fatal) *: *(.*)")
_LINKER_NOISE = ("assembly aborted", "NVJITLINK_ERROR", "ERROR ")


def compile_error(diagnostics: Sequence[Diagnostic], unit: Unit | None = None) -> CompileError:
    """The error for these diagnostics.

    With the `unit`, it also shows the warnings about its text, which are likely causes.
    """
    errors = [found for found in diagnostics if found.severity == "error"]
    shown = [str(error) for error in errors[:_SHOWN_ERRORS]]
    if len(errors) > _SHOWN_ERRORS:
        shown.append(f"… and {len(errors) - _SHOWN_ERRORS} more, in .diagnostics")
    warnings = [found for found in diagnostics if found.severity == "warning"]
    causes = [each for file in unit.files for each in warnings_about(file)] if unit else []
    return CompileError("\n".join([*shown, *map(str, causes)]), errors + causes + warnings)


def from_compiler(log: str, unit: Unit, failed: bool) -> list[Diagnostic]:
    """Errors, and the warnings that are about the user's files."""
    headlines = list(_HEADLINE.finditer(log))
    boundaries = [*(headline.start() for headline in headlines), len(log)]
    found = [
        _diagnostic(headline, log[headline.end() : end], unit)
        for headline, end in zip(headlines, boundaries[1:], strict=True)
    ]
    found = [each for each in found if each.severity == "error" or unit.file_named(each.file)]
    if failed and not any(each.severity == "error" for each in found):
        found = from_linker(log, "", unit) + found  # nvcc has its PTX checked by the assembler
    return list(dict.fromkeys(found))


def from_linker(log: str, ptx: str, unit: Unit) -> list[Diagnostic]:
    found = []
    for ptx_line, text in _LINKER_ERROR.findall(log):
        if any(noise in text for noise in _LINKER_NOISE):
            continue
        position = 0
        if ptx_line:
            position = len("\n".join(ptx.split("\n")[: int(ptx_line)]))
        elif undefined := re.match(
            r"(?:Undefined reference to|Unresolved extern function) '(.+?)'", text
        ):
            position = ptx.rfind(undefined[1])
            text = f"{demangle(undefined[1])} is declared but never defined"
        message = Diagnostic(re.sub(r"\b_Z\w+", lambda symbol: demangle(symbol[0]), text))
        places = [place for place in ptx_text.origins(ptx, position) if unit.file_named(place[0])]
        if ptx_line and unit.main.name.lower().endswith(".ptx"):
            places = [(unit.main.name, int(ptx_line))]
        places = places or _mentions(text, unit)
        found.append(_placed(message, unit, *places[0]) if places else message)
    return list(dict.fromkeys(found)) or [Diagnostic(log.strip())]


def _mentions(message: str, unit: Unit) -> list[tuple[str, int]]:
    """The lines that have the word which a message quotes."""
    quoted = re.search(r"'\.?(\w+)", message)
    return [
        (file.name, number)
        for file in unit.files
        for number, line in enumerate(file.directives.split("\n"), start=1)
        if quoted and re.search(rf"\b{quoted[1]}\b", line)
    ]


def _diagnostic(headline: re.Match[str], detail: str, unit: Unit) -> Diagnostic:
    file, line = headline["file"], int(headline["line"] or headline["gcc_line"] or 0)
    excerpt = _EXCERPT.search(detail)
    continued = detail[: excerpt.start()].rstrip() if excerpt else ""
    message = headline["message"] + re.sub(r"\n\s+", "\n    ", continued)
    found = Diagnostic(message, "error" if headline["severity"] == "error" else "warning")
    if file is None:
        return _placed(found, unit, unit.main.name, unit.main.text.rstrip().count("\n") + 1)
    if unit.file_named(file):
        return _placed(found, unit, file, line, excerpt)
    if found.severity == "error":  # in a library's template: blame the line that instantiated it
        for number, name in _INSTANTIATED_AT.findall(detail):
            if unit.file_named(name):
                found = dataclasses.replace(found, message=f"{message} (in {file}, line {line})")
                return _placed(found, unit, name, int(number))
    return dataclasses.replace(found, file=file, line=line)


def _placed(
    found: Diagnostic, unit: Unit, name: str, line: int, excerpt: re.Match[str] | None = None
) -> Diagnostic:
    file = unit.file_named(name) or unit.main
    text = file.line(line)
    found = dataclasses.replace(
        found, file=file.name, line=line, column=_column(text, excerpt), source_line=text
    )
    return dataclasses.replace(found, hint=hint_for(found, unit))


def _column(text: str, excerpt: re.Match[str] | None) -> int:
    """Where the compiler's caret falls in the user's line, of which it may show another form."""
    if excerpt:
        rest = excerpt["text"][len(excerpt["indent"]) :].rstrip()
        if rest and text.rstrip().endswith(rest):
            return len(text.rstrip()) - len(rest) + 1
        if (token := re.match(r"\w+|\S", rest)) and token[0] in text:
            return text.index(token[0]) + 1
    return len(text) - len(text.lstrip()) + 1
