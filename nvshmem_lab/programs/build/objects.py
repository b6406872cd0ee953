"""Compiles sources to objects with nvcc, side by side, and keeps them in the cache."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...compiler.toolchain.cache import cache_key, user_cache
from ...compiler.toolchain.children import run_in_children
from ...compiler.toolchain.contract import CompileJob, ToolOutput
from ...compiler.toolchain.nvcc import Nvcc, capture, write_job
from ...compiler.toolchain.stamps import Stamp, stamp

_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+")


class ObjectJob(NamedTuple):
    """A source to compile. nvcc tells its language, and names its private symbols, by `name`."""

    name: str
    job: CompileJob


class CompiledObject(NamedTuple):
    """A host object, with its device code apart. `code` is empty if the `log` has errors."""

    code: bytes
    log: str
    ptx: str = ""
    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()


class _Dependencies(NamedTuple):
    """The headers that the compiler found for itself, and what could take their place."""

    stamps: Mapping[str, Stamp | None]
    rivals: frozenset[Path]

    @classmethod
    def of(cls, paths: Sequence[str], job: CompileJob) -> _Dependencies:
        names = {part for path in paths for part in path.split("/")}
        folders = [*job.include_dirs, *filter(None, [job.source_dir])]
        rivals = set()
        for folder in folders:
            with contextlib.suppress(OSError):
                rivals |= {folder / name for name in names.intersection(os.listdir(folder))}
        return cls({path: stamp(path) for path in paths}, frozenset(rivals))


def compile_objects(nvcc: Nvcc, host: Path, jobs: Sequence[ObjectJob]) -> list[CompiledObject]:
    cache, tools = user_cache(), (_own_code(), nvcc.identity(), host, stamp(host))
    keys = [cache_key("object", tools, job) for job in jobs]
    objects: dict[int, CompiledObject] = {}
    for index, key in enumerate(keys):
        if entry := cache.get(key):
            compiled, found = pickle.loads(entry[0])
            if found == _Dependencies.of(list(found.stamps), jobs[index].job):
                objects[index] = compiled
    missing = [index for index in range(len(jobs)) if index not in objects]
    tasks = [functools.partial(_compile, nvcc.path, jobs[index]) for index in missing]
    with contextlib.closing(run_in_children(tasks)) as outputs:
        for number, output in outputs:
            compiled = objects[missing[number]] = pickle.loads(output.code)[0]
            if compiled.code:
                cache.put(keys[missing[number]], (output.code,))
    return [objects[index] for index in range(len(jobs))]


def symbols_in(file: Path | str) -> tuple[frozenset[str], frozenset[str]]:
    """The names that an object or a library defines, and those that it leaves to others."""
    listing = capture(["nm", "--portability", "--extern-only", str(file)]).stdout
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) > 1]
    undefined = frozenset(name for name, kind, *_ in rows if kind == "U")
    return frozenset(name for name, kind, *_ in rows if kind not in "Uw"), undefined


def _compile(nvcc: Path, source: ObjectJob) -> ToolOutput:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        arguments = write_job(source.job, folder, source.name)
        outputs = ["--keep", "-MD", "-MF", "dependencies", "-o", "object.o"]
        done = capture([str(nvcc), "-c", "-Xcompiler=-fPIC", *arguments, *outputs], folder)
        if done.returncode:
            return ToolOutput(pickle.dumps((CompiledObject(b"", done.stdout), None)), "")
        file, ptx = folder / "object.o", (folder / source.name).with_suffix(".ptx")
        text = ptx.read_text(encoding="utf-8", errors="replace") if ptx.exists() else ""
        compiled = CompiledObject(file.read_bytes(), done.stdout, text, *symbols_in(file))
        found = _Dependencies.of(_headers_read(folder), source.job)
        return ToolOutput(pickle.dumps((compiled, found)), "")


def _headers_read(folder: Path) -> list[str]:
    """Those that outlast the temporary folder."""
    rule = os.fsdecode((folder / "dependencies").read_bytes()).replace("\\\n", " ")
    words = [re.sub(r"\\(.)", r"\1", word) for word in _MAKE_WORD.findall(rule)]
    paths = {os.path.realpath(folder / word) for word in words}
    return sorted(path for path in paths if not path.startswith(f"{folder}/"))


@functools.cache
def _own_code() -> bytes:
    return Path(__file__).read_bytes()
