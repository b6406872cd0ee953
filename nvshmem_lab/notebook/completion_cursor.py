"""What belongs at the cursor of a cell: a flag, its value, a kernel or one of NVSHMEM's names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..compiler.frontend.source import SourceFile
from ..compiler.frontend.syntax import functions
from ..errors import ArgumentError
from . import completion_api
from .flags import Flags, cuda_kernel_flags, cuda_program_flags, on_pes_flags, pes_flags
from .launch_line import split_launch

_CELL_MAGIC = re.compile(r"\s*%%cuda_(?P<kind>kernel|program|header)(?!\S).*")
_PES_SO_FAR = re.compile(r"^[ \t]*%pes(?P<line>[ \t].*)\Z", re.MULTILINE)
_ON_PES_SO_FAR = re.compile(r"\s*%%on_pes(?P<line> .*)\Z")
_LAST_WORDS = re.compile(r"(?P<previous>[^\s=]*)(?:\s+|=)(?P<fragment>[^\s=]*)\Z")


class Completions(NamedTuple):
    """What Tab offers: `choices` with a note on each, and the `fragment` that they replace."""

    fragment: str
    choices: Mapping[str, str]


class _MagicLine(NamedTuple):
    """A magic's line up to the cursor, with the flags and other words that the magic takes."""

    text: str
    flags: Flags
    words: Mapping[str, str]


def completions_at(cell: str, cursor: int) -> Completions:
    if (source := _source_before(cell, cursor)) is not None:
        fragment = re.split(r"\W", source)[-1]
        return Completions(fragment, completion_api.choices(fragment))
    line = _magic_line(cell, cursor)
    last = line and _LAST_WORDS.search(line.text)
    if not line or not last:
        return Completions("", {})
    choices = _choices_after(last["previous"], line).items()
    fragment = last["fragment"]
    return Completions(
        fragment, {text: note for text, note in choices if text.startswith(fragment)}
    )


def explain(cell: str, cursor: int) -> str | None:
    """Help on the word at the cursor, or else on the call that the cursor is in."""
    rest = re.split(r"\W", cell[cursor:], maxsplit=1)[0]
    if (source := _source_before(cell, cursor)) is not None:
        names = [re.split(r"\W", source)[-1] + rest, *_open_calls(source)]
        return next(filter(None, map(completion_api.explain, names)), None)
    line = _magic_line(cell, cursor)
    return line.flags.format_help() if line and _is_flag_at(cell, cursor) else None


def _source_before(cell: str, cursor: int) -> str | None:
    magic = _CELL_MAGIC.match(cell)
    return cell[magic.end() : cursor] if magic and cursor > magic.end() else None


def _magic_line(cell: str, cursor: int) -> _MagicLine | None:
    if pes := _PES_SO_FAR.search(cell[:cursor]):
        flags = pes_flags()
        return _MagicLine(pes["line"], flags, _positional_words(flags))
    if python := _ON_PES_SO_FAR.match(cell[:cursor]):
        return _MagicLine(python["line"], on_pes_flags(), {})
    magic = _CELL_MAGIC.match(cell)
    if not magic or magic["kind"] == "header":
        return None
    text = cell[magic.end("kind") : cursor]
    if magic["kind"] == "program":  # what follows `--` is the program's own
        return None if " -- " in text else _MagicLine(text, cuda_program_flags(), {})
    try:
        launch, rest = split_launch(text)
    except ArgumentError:  # the cursor is in the launch, which is Python
        return None
    if launch and text.endswith((")", ">")):
        return None
    return _MagicLine(rest, cuda_kernel_flags(), {} if launch else _kernels(cell[magic.end() :]))


def _choices_after(previous: str, line: _MagicLine) -> Mapping[str, str]:
    actions = {name: action for action in line.flags._actions for name in action.option_strings}
    if (action := actions.get(previous)) and action.nargs != 0:
        return {str(choice): action.help or "" for choice in action.choices or ()}
    return {**line.words, **{name: action.help or "" for name, action in actions.items()}}


def _positional_words(flags: Flags) -> dict[str, str]:
    """The lower-case words of a placeholder such as `N | restart | stop`."""
    placeholders = [str(action.metavar) for action in flags._actions if not action.option_strings]
    return dict.fromkeys(re.findall(r"[a-z]+", " ".join(placeholders)), "command")


def _kernels(source: str) -> dict[str, str]:
    return {
        function.name: f"kernel ({', '.join(name or '...' for name in function.parameters)})"
        for function in functions(SourceFile("", source))
        if function.is_kernel
    }


def _is_flag_at(cell: str, cursor: int) -> bool:
    return re.split(r"\s", cell[: cursor + 1].rstrip())[-1].startswith("-")


def _open_calls(source: str) -> Iterator[str]:
    """The functions whose argument lists are open at the end of the source, innermost first."""
    names: list[str] = []
    for name, bracket in re.findall(r"(\w*)\s*([()])", SourceFile("", source).code.split(";")[-1]):
        names = [*names, name] if bracket == "(" else names[:-1]
    return reversed(names)
