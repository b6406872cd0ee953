"""Warnings about source text that compiles, but perhaps not to what its author sees."""

from __future__ import annotations

import re

from ...errors import Diagnostic
from ..cpp.lexing import COMMENT_OR_LITERAL
from .source import SourceFile

_SPLICE = re.compile(r"\\[ \t]*\n")
_NOT_ASCII = re.compile(r"[^\0-\x7f]")


def warnings_about(file: SourceFile) -> list[Diagnostic]:
    return _joined_comments(file) + _guessed_characters(file)


def _joined_comments(file: SourceFile) -> list[Diagnostic]:
    """A warning for each `//` comment whose last backslash makes code a part of it."""
    if not _SPLICE.search(file.text):
        return []
    warnings, lines = [], file.text.split("\n")
    for match in COMMENT_OR_LITERAL.finditer(file.text):
        if not match[0].startswith("//") or "\\" not in match[0]:
            continue
        number = file.text.count("\n", 0, match.start()) + 1
        while number < len(lines) and lines[number - 1].rstrip(" \t").endswith("\\"):
            following = lines[number].strip(" \t\\")
            if following and not following.startswith("//"):
                warnings.append(_joined_comment(file, number))
                break
            number += 1
    return list(dict.fromkeys(warnings))


def _joined_comment(file: SourceFile, number: int) -> Diagnostic:
    text = file.line(number)
    message = f"this comment ends in a backslash, which joins line {number + 1} to it"
    if not text.endswith("\\"):
        message += " in nvcc, though not in NVRTC, since spaces follow"
    hint = "if that line is code, remove the backslash or write the comment as /* ... */."
    if file.guessed_encoding:
        hint += " If your editor shows no backslash, save the file as UTF-8."
    return Diagnostic(message, "warning", file.name, number, len(text.rstrip()), text, hint)


def _guessed_characters(file: SourceFile) -> list[Diagnostic]:
    """A warning for the first character outside comments that depends on a guessed encoding."""
    found = _NOT_ASCII.search(file.uncommented) if file.guessed_encoding else None
    if not found:
        return []
    number = file.text.count("\n", 0, found.start()) + 1
    column = found.start() - file.text.rfind("\n", 0, found.start())
    message = f"the file's encoding was guessed to be {file.guessed_encoding}"
    hint = "if this line is not what you wrote, save the file as UTF-8."
    return [Diagnostic(message, "warning", file.name, number, column, file.line(number), hint)]
