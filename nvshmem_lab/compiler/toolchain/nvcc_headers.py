"""What nvcc's headers would give a source, found by its preprocessor alone."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .cache import Entry, cache_key, user_cache
from .contract import CompileJob
from .nvcc import Nvcc
from .release import code_digest
from .steps import run_step

_WORD = re.compile(r"[A-Za-z_]\w*")
# Macros, functions, types and constants, but not parameters, members or local variables.
_DECLARED = re.compile(
    r"""\b(?:define|struct|enum\ class|class|enum|using|namespace)\ (\w+)
      | [\w*&]\ (\w+)\ ?\(
      | \btypedef\b[^;{]*?\b(\w+)\s*; | \}\ ?(\w+); | \b(cuda[A-Z]\w+|[A-Z]\w+_\w+)""",
    re.VERBOSE,
)


class NvccHeaders:
    """The headers that nvcc reads by itself, and the system headers that a source includes."""

    def __init__(
        self, nvcc: Nvcc, includes: Iterable[str], folders: Sequence[Path], arch: str
    ) -> None:
        self._nvcc = nvcc
        source = "".join(
            f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in sorted(includes)
        )
        self._job = CompileJob(source, {}, arch, include_dirs=tuple(folders))

    def has_header(self, name: str) -> bool:
        source = f"#if !__has_include(<{name}>)\n#error\n#endif\n"
        return bool(self._preprocessed(self._job._replace(source=source), "unit.cpp"))

    def mentions(self, name: str) -> bool:
        """Whether the name occurs in them. Where they do not preprocess, any name may."""
        return not self._names[0] or name in self._names[0]

    def declares(self, name: str) -> bool:
        return not self._names[0] or name in self._names[1]

    @functools.cached_property
    def _names(self) -> list[list[str]]:
        key = cache_key("nvcc names", code_digest(NvccHeaders), self._nvcc.identity(), self._job)
        return [part.decode().split() for part in user_cache().fetch(key, self._scan)]

    def _scan(self) -> Entry:
        text = self._preprocessed(self._job, "unit.cu")
        declared = {"".join(groups) for groups in _DECLARED.findall(text)}
        return " ".join(set(_WORD.findall(text))).encode(), " ".join(declared).encode()

    def _preprocessed(self, job: CompileJob, name: str) -> str:
        output = run_step(functools.partial(self._nvcc.preprocess, job, name), is_slow=False)
        return output.code.decode(errors="replace")
