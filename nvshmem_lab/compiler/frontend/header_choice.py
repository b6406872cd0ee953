"""Finds what a source uses that only NVSHMEM's own headers provide."""

from __future__ import annotations

import functools
import os
import re

from ..cpp.lexing import without_comments_or_literals
from ..nvshmem import device_api
from ..nvshmem.real_headers import HOST_CALL
from ..nvshmem.slim_header import HEADER_NAMES
from ..toolchain.cache import cache_key, user_cache
from ..toolchain.installation import Nvshmem, find_nvshmem
from ..toolchain.release import fingerprint
from .unit import Unit

_PASTED_PIECES = [
    *device_api.ELEMENTS,
    *device_api.SCOPES,
    *"warpgroup 8 16 32 64 128 and or xor max min sum prod".split(),
]


def real_header_uses(unit: Unit) -> list[str]:
    """The includes and names of a source that the real headers have and the slim one lacks."""
    nvshmem = find_nvshmem()
    if nvshmem is None:
        return []
    includes = [
        f"<{name}>"
        for name in sorted(unit.system_includes.difference(HEADER_NAMES))
        if os.path.isfile(nvshmem.include / name)
    ]
    unknown = [word for word in unit.words if word.startswith(("nvshmem", "NVSHMEM"))]
    unknown = sorted(set(unknown) - device_api.names() - {"nvshmem", "nvshmemx"})
    if "nvshmemx" in unit.words and any(re.search(r"nvshmemx\s*::", f.code) for f in unit.files):
        includes.append("namespace nvshmemx")
    if not unit.mentions_nvshmem_header:
        return includes
    return includes + [
        word for word in unknown if not HOST_CALL.fullmatch(word) and is_in_real_headers(word)
    ]


def is_in_real_headers(name: str) -> bool:
    """Whether the installed NVSHMEM has this identifier, or a header of this name."""
    nvshmem = find_nvshmem()
    if nvshmem is None:
        return False
    is_identifier = _name_pattern(nvshmem, nvshmem.identity()).fullmatch(name)
    return bool(is_identifier) or os.path.isfile(nvshmem.include / name)


@functools.cache
def _name_pattern(nvshmem: Nvshmem, identity: str) -> re.Pattern[str]:
    key = cache_key("vocabulary", fingerprint(), identity)
    (pattern,) = user_cache().fetch(key, lambda: (_scan(nvshmem).encode(),))
    return re.compile(pattern.decode())


def _scan(nvshmem: Nvshmem) -> str:
    """A pattern for the names in the headers, those that their macros paste together included."""
    names: set[str] = set()
    for path in nvshmem.include.rglob("*"):
        if path.suffix in (".h", ".cuh", ".hpp"):
            code = without_comments_or_literals(path.read_text(errors="replace"))
            names.update(re.findall(r"\b(?:nvshmem|NVSHMEM)[xX]?[iI]?_\w*(?:##\w+)*", code))
    piece = f"(?:{'|'.join(_PASTED_PIECES)})"
    return "|".join(
        re.sub(r"##[A-Za-z]\w*(?:##)?", piece, name).replace("##", "") for name in sorted(names)
    )
