"""What a compiler is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from .stamps import Stamp, stamp


class CompileJob(NamedTuple):
    """One translation unit. `headers` are found by name, ahead of `include_dirs`.

    `source_dir` is searched too, but never hides a standard header.
    """

    source: str
    headers: Mapping[str, str]
    arch: str
    product: Literal["ptx", "cubin"] = "ptx"
    relocatable: bool = False
    include_dirs: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    source_dir: Path | None = None


class JobInputs(NamedTuple):
    """What a job takes from the disk. `digest` changes if a header is edited, comes or goes."""

    digest: str
    stamps: Mapping[str, Stamp | None]

    def are_unchanged(self) -> bool:
        return all(stamp(path) == before for path, before in self.stamps.items())


class Link(NamedTuple):
    """PTX, relocatable cubins and a static library, to be made into one cubin."""

    ptx: str
    arch: str
    objects: tuple[bytes, ...] = ()
    library: Path | None = None
    flags: tuple[str, ...] = ()


class ToolOutput(NamedTuple):
    """A tool's output and its log. `code` is empty if it failed."""

    code: bytes
    log: str


class Compiler(Protocol):
    """A compiler and its linker. Instances are pickled, to run slow jobs in a child process."""

    @property
    def is_slow(self) -> bool:
        """Whether even a small job takes long enough to need interrupting."""

    def version(self) -> tuple[int, int]: ...

    def identity(self) -> str:
        """A string that changes whenever the output for a job might."""

    def inputs(self, job: CompileJob) -> JobInputs | None:
        """The files that a job reads. None if they are unknown, and it must not be cached."""

    def compile(self, job: CompileJob) -> ToolOutput: ...

    def link(self, link: Link) -> ToolOutput: ...


def with_standard(flags: tuple[str, ...]) -> list[str]:
    chosen = any(flag.lstrip("-").startswith("std") for flag in flags)
    return list(flags) if chosen else ["-std=c++17", *flags]


def assembler_flags(flags: tuple[str, ...]) -> list[str]:
    """The user's flags that only act once PTX becomes machine code, as ptxas spells them."""
    chosen = []
    for flag in flags:
        name, _, value = flag.lstrip("-").partition("=")
        if name == "maxrregcount":
            chosen.append(f"--maxrregcount={value}")
        elif name in ("Xptxas", "ptxas-options"):
            chosen += value.split(",")
    return chosen
