"""NVSHMEM's own headers: what it takes to compile and link with them."""

from __future__ import annotations

import re

from ..toolchain import installation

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
# Older releases give NVSHMEMX_SUCCESS and the errors only to nvcc.
STATUSES = """\
#if defined(__CUDACC_RTC__) && __has_include(<non_abi/nvshmemx_error.h>)
#include <non_abi/nvshmemx_error.h>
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


def lacking(name: str) -> str:
    """What to tell of a call in the table that the installed release does not have."""
    return (
        f"{name} is newer than the installed NVSHMEM {installation.require_nvshmem().version}, so "
        "here it runs only on the CPU backend. For a GPU, install NVSHMEM 3.9.1 or later: "
        f"pip install --upgrade nvidia-nvshmem-cu{installation.cuda_major()}"
    )


def with_library_names(code: bytes) -> bytes:
    """Rename calls to what the device library exports. Lengths stay, so a cubin can take it too."""
    for pattern, replacement in _MISNAMED:
        code = pattern.sub(replacement, code)
    return code
