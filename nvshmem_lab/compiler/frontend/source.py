"""Source text as people save and paste it, made fit for a compiler."""

from __future__ import annotations

import functools
import os
import re
import string
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import ArgumentError, CompileError, SourceNotFound
from ...support.paths import absolute, printable, user_path
from ..cpp import lexing

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

CELL_NAME = "cell.cu"
MAX_SOURCE_BYTES = 16 << 20
BINARY_SUFFIXES = (".ptx", ".cubin", ".fatbin", ".tileirbc")
ACCEPTED = (
    "CUDA C++ text; the path of a .cu, .ptx, .cubin, .fatbin or .tileirbc file; or, for "
    "pool.compile, a @triton.jit function, or a Numba or cuTile kernel"
)

# Those that editors save in. Among the rest are some that misread plain code: Shift JIS 2004 has
# a yen sign for the backslash, and almost any bytes pass for UTF-16 with no byte-order mark.
_ENCODINGS = "ascii utf_8 utf_16 utf_32 cp1252 cp850 cp932 gb18030 cp950 cp949".split()
_PLAIN_IN_NAMES = " " + re.sub(r'["\\%]', "", string.punctuation)
# Slides end lines with a vertical tab, and word processors with a Unicode separator.
_LINE_END = re.compile("\r+\n|[\r\v\x85\u2028\u2029]")
_TERMINAL_COLOUR = re.compile("\x1b\\[[0-9;]*[mK]")
_ODD_SPACES = str.maketrans(
    dict.fromkeys([0xA0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0x1A, 0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF], "")
)


@dataclass(frozen=True)
class SourceFile:
    """A file's or a cell's text.

    `name` is what messages call it, and `folder` where its quoted includes are looked for.
    `guessed_encoding` is empty if it came as text, in ASCII or in a Unicode encoding.
    """

    name: str
    text: str
    folder: Path | None = None
    guessed_encoding: str = ""

    @functools.cached_property
    def compiler_name(self) -> str:
        """The name in a form that `#line`, PTX and the compilers' logs all leave as it is."""
        return escaped_name(self.name)

    @functools.cached_property
    def uncommented(self) -> str:
        """The text with comments blanked."""
        return lexing.without_comments(self.text)

    @functools.cached_property
    def directives(self) -> str:
        """The text with comments and raw strings blanked, so that every `#` line is real."""
        return lexing.without_comments_or_raw_strings(self.text)

    @functools.cached_property
    def code(self) -> str:
        """The text with comments and all literals blanked."""
        return lexing.without_comments_or_literals(self.text)

    def line(self, number: int) -> str:
        lines = self.text.split("\n")
        return lines[number - 1] if 0 < number <= len(lines) else ""


def as_path(source: object) -> Path | None:
    """The path that a source names, or None if the source is the text itself."""
    if isinstance(source, str):
        return user_path(source.strip()) if looks_like_path(source) else None
    if not isinstance(source, os.PathLike):
        raise not_a_source(source)
    return user_path(source)


def not_a_source(source: object) -> ArgumentError:
    return ArgumentError(f"source must be {ACCEPTED}; not {type(source).__name__}")


def read_source(source: str | os.PathLike[str]) -> SourceFile:
    """Take CUDA C++ text, or a path to it."""
    if (path := as_path(source)) is None:
        return from_text(CELL_NAME, str(source))
    if path.suffix.lower() == ".nvlab":
        raise ArgumentError(f"{printable(path)} is a saved program: open it with nl.load()")
    return read_file(path)


def read_file(path: Path) -> SourceFile:
    decoded = decode(read_bytes(path, MAX_SOURCE_BYTES))
    if decoded is None:
        raise CompileError(f"{printable(path)} is a binary file, or text in an unknown encoding")
    file = from_text(str(path), str(decoded), absolute(path).parent)
    if decoded.encoding.startswith(("ascii", "utf")):
        return file
    return replace(file, guessed_encoding=decoded.encoding)


def read_bytes(path: Path, limit: int) -> bytes:
    name, full_path = printable(path), absolute(path)
    try:
        with full_path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        looked_for = printable(full_path)
        raise SourceNotFound(f"there is no file {name} (looked for {looked_for})") from None
    except OSError as error:
        raise CompileError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise CompileError(f"{name} is larger than the limit of {limit >> 20} MiB")
    return data


def decode(data: bytes) -> CharsetMatch | None:
    """A file's text, as `str` of the result, and its encoding. None if it is no text."""
    import charset_normalizer  # it is slow to import, and most cells read no file

    # It scores a sample as prose, and would turn down valid UTF-8 code for a few zero-width
    # spaces. With the least sample and no limit on the score, it goes by what fits the bytes.
    return charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=100.0, cp_isolation=_ENCODINGS
    ).best()


def from_text(name: str, text: str, folder: Path | None = None) -> SourceFile:
    name = printable(name)
    if len(text) > MAX_SOURCE_BYTES:
        raise CompileError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
    if "\0" in text:
        raise CompileError(f"{name} holds NUL bytes: it is a binary file, or not saved as UTF-8")
    return SourceFile(name, plain_text(text), folder)


def plain_text(text: str) -> str:
    """The text with Unix line ends, no terminal colours, and odd spaces only in literals."""
    text = _LINE_END.sub("\n", text.encode(errors="replace").decode())
    is_plain = text.isascii() and "\x1a" not in text and "\x1b" not in text
    return text if is_plain else _plain(text)


def escaped_name(name: str) -> str:
    """A file's name in printable ASCII, with no quote or backslash."""
    return urllib.parse.quote(name, _PLAIN_IN_NAMES, errors="backslashreplace")


def looks_like_path(
    source: str, suffixes: Sequence[str] = (".cu", ".nvlab", *BINARY_SUFFIXES)
) -> bool:
    line = source.strip()
    if not line.lower().endswith(tuple(suffixes)):
        return False
    is_code = any(mark in line for mark in ("\n", ";", "{")) or line.startswith(("//", "#"))
    return not is_code or os.path.isfile(line)


def _plain(text: str) -> str:
    """Drop a terminal's colours, and make odd spaces plain except in literals."""
    parts, position = [], 0
    text = _TERMINAL_COLOUR.sub("", text)
    for match in lexing.COMMENT_OR_LITERAL.finditer(text):
        parts += [text[position : match.start()].translate(_ODD_SPACES), match[0]]
        position = match.end()
    return "".join(parts) + text[position:].translate(_ODD_SPACES)
