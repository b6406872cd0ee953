"""NVSHMEM's own headers: when a source needs them, and what it takes to use them."""

from __future__ import annotations

import functools
import os
import re

from ..frontend.source import SourceFile
from ..frontend.unit import Unit
from ..toolchain.cache import cache_key, user_cache
from ..toolchain.installation import Nvshmem, find_nvshmem
from ..toolchain.release import fingerprint
from . import device_api
from .slim_header import HEADER_NAMES

# What the real headers take from the host's C++ library, and NVRTC does not have.
PRELUDE = """\
#ifdef __CUDACC_RTC__
#include <type_traits>
#include <cuda/std/climits>
#include <cuda/std/cstdint>
#include <stdint.h>
#define nvshmem_sync nvshmem_team_sync
#endif
"""

HOST_CALL = re.compile(
    r"nvshmemx?_(malloc|calloc|align|free|init\w*|\w*finalize|team_(split\w+|destroy)"
    r"|collective_launch\w*|\w+_on_stream)"
)

# Pairs of mangled names: what the headers ask for, and what the device library has. NVRTC's
# uint64_t is `unsigned long long` (y) where nvcc's is `unsigned long` (m), and the library moves
# a `char` (c) but no `signed char` (a).
_MISNAMED = [
    (re.compile(rb"(_Z\d+nvshmemi_transfer_put_signal\w+?)y(14nvshmemi_amo_t)"), rb"\1m\2"),
    (re.compile(rb"(_Z\d+nvshmemi_transfer_rma_[pg]I)a(E)"), rb"\1c\2"),
]

_PASTED_PIECES = [
    *device_api.ELEMENTS,
    *device_api.SCOPES,
    *"warpgroup 8 16 32 64 128 and or xor max min sum prod".split(),
]


def reasons_to_use(unit: Unit) -> list[str]:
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
        word
        for word in unknown
        if not HOST_CALL.fullmatch(word)
        and _vocabulary(nvshmem, nvshmem.identity()).fullmatch(word)
    ]


def with_library_names(code: bytes) -> bytes:
    """Rename calls to what the device library exports. Lengths stay, so a cubin can take it too."""
    for pattern, replacement in _MISNAMED:
        code = pattern.sub(replacement, code)
    return code


@functools.cache
def _vocabulary(nvshmem: Nvshmem, identity: str) -> re.Pattern[str]:
    key = cache_key("vocabulary", fingerprint(), identity)
    (pattern,) = user_cache().fetch(key, lambda: (_scan(nvshmem).encode(),))
    return re.compile(pattern.decode())


def _scan(nvshmem: Nvshmem) -> str:
    """A pattern for the names in the headers, those that their macros paste together included."""
    names: set[str] = set()
    for path in nvshmem.include.rglob("*"):
        if path.suffix in (".h", ".cuh", ".hpp"):
            code = SourceFile(path.name, path.read_text(errors="replace")).code
            names.update(re.findall(r"\b(?:nvshmem|NVSHMEM)[xX]?[iI]?_\w*(?:##\w+)*", code))
    piece = f"(?:{'|'.join(_PASTED_PIECES)})"
    return "|".join(
        re.sub(r"##[A-Za-z]\w*(?:##)?", piece, name).replace("##", "") for name in sorted(names)
    )
