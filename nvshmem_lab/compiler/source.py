"""Source text as people save and paste it, made fit for a compiler."""

from __future__ import annotations

import codecs
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import ArgumentError, CompileError, SourceNotFound

CELL_NAME = "cell.cu"
MAX_SOURCE_BYTES = 16 << 20
BINARY_SUFFIXES = (".ptx", ".cubin", ".fatbin", ".tileirbc")
ACCEPTED = (
    "CUDA C++ text; the path of a .cu, .ptx, .cubin, .fatbin or .tileirbc file; or, for "
    "pool.compile, a @triton.jit function or a cuTile kernel"
)

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Slides end lines with a vertical tab, and word processors with a Unicode separator.
_LINE_END = re.compile("\r+\n|[\r\v\x85\u2028\u2029]")
_TERMINAL_COLOUR = re.compile("\x1b\\[[0-9;]*[mK]")
_ODD_SPACES = str.maketrans(
    dict.fromkeys([0xA0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0x1A, 0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF], "")
)
_COMMENT_OR_LITERAL = re.compile(
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)
      | (?P<raw>\b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)")
      | (?P<number>\b\d[\w.]*'[\w.']*)
      | (?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""",
    re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class SourceFile:
    """`name` is what messages call it, and `folder` where its quoted includes are looked for."""

    name: str
    text: str
    folder: Path | None = None

    @functools.cached_property
    def directives(self) -> str:
        """The text with comments and raw strings blanked, so that every `#` line is real."""
        return _blank(self.text, {"comment", "raw"})

    @functools.cached_property
    def code(self) -> str:
        """The text with comments and all literals blanked."""
        return _blank(self.text, {"comment", "raw", "literal"})

    def line(self, number: int) -> str:
        lines = self.text.split("\n")
        return lines[number - 1] if 0 < number <= len(lines) else ""


def as_path(source: object) -> Path | None:
    """None if the source is the text itself."""
    if isinstance(source, str):
        return Path(source.strip()).expanduser() if _looks_like_path(source) else None
    if not isinstance(source, os.PathLike):
        raise not_a_source(source)
    return Path(source).expanduser()


def not_a_source(source: object) -> ArgumentError:
    return ArgumentError(f"source must be {ACCEPTED}; not {type(source).__name__}")


def read_source(source: str | os.PathLike[str]) -> SourceFile:
    """Take CUDA C++ text, or a path to it."""
    if (path := as_path(source)) is None:
        return from_text(CELL_NAME, str(source))
    if path.suffix.lower() == ".nvlab":
        raise ArgumentError(f"{path} is a saved program: open it with nl.load()")
    return read_file(path)


def read_file(path: Path) -> SourceFile:
    return from_text(str(path), _decode(read_bytes(path, MAX_SOURCE_BYTES)), path.absolute().parent)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise SourceNotFound(f"there is no file {path} (looked for {path.absolute()})") from None
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise CompileError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def from_text(name: str, text: str, folder: Path | None = None) -> SourceFile:
    if len(text) > MAX_SOURCE_BYTES:
        raise CompileError(f"{name} is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
    if "\0" in text:
        raise CompileError(f"{name} holds NUL bytes: it is a binary file, or not saved as UTF-8")
    text = _LINE_END.sub("\n", text.encode(errors="replace").decode())
    is_plain = text.isascii() and "\x1a" not in text and "\x1b" not in text
    return SourceFile(name, text if is_plain else _plain(text), folder)


def plain_text(data: bytes) -> str:
    """A file that is text and no C++, in any encoding and with any line ends."""
    return _LINE_END.sub("\n", _decode(data))


def blanked(text: str) -> str:
    """Spaces in place of the text, so that lines and columns stay where they were."""
    return re.sub(r"[^\n]", " ", text)


def _looks_like_path(source: str) -> bool:
    line = source.strip()
    is_code = any(mark in line for mark in ("\n", ";", "{")) or line.startswith(("//", "#"))
    return not is_code and line.lower().endswith((".cu", ".nvlab", *BINARY_SUFFIXES))


def _decode(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")


def _plain(text: str) -> str:
    """Drop a terminal's colours, and make odd spaces plain except in literals."""
    parts, position = [], 0
    text = _TERMINAL_COLOUR.sub("", text)
    for match in _COMMENT_OR_LITERAL.finditer(text):
        parts += [text[position : match.start()].translate(_ODD_SPACES), match[0]]
        position = match.end()
    return "".join(parts) + text[position:].translate(_ODD_SPACES)


def _blank(text: str, kinds: set[str]) -> str:
    return _COMMENT_OR_LITERAL.sub(lambda m: blanked(m[0]) if m.lastgroup in kinds else m[0], text)
