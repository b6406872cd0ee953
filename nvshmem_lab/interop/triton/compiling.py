"""Runs Triton's compiler, with NVSHMEM's calls linked between its stages. It imports Triton."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from typing import Any

import triton

from ...compiler.ptx import ptx_text
from ...compiler.toolchain.compilers import compiler_named
from ...compiler.toolchain.release import code_digest, fingerprint
from ...errors import Unsupported
from ..primitive_calls import call_primitive
from .builtins import builtin_for
from .linking import with_nvshmem

# The hook is a setting of the whole process.
_HOOK_LOCK = threading.Lock()
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_LOC = re.compile(r"^\s*\.loc\b.*\n", re.MULTILINE)
_INLINED_LOC = re.compile(r"\.loc\s+(?!1\s)\d+ \d+ \d+\s+//[^@\n]*(?P<callers>@\[.*)")
_VERSION = re.compile(r"^\.version (\d+)\.(\d+)", re.MULTILINE)


class Source(triton.compiler.ASTSource):  # type: ignore[misc]
    """A kernel with its types. Triton's cache keeps it apart from Triton's own builds."""

    def hash(self) -> str:
        ours = fingerprint() + code_digest(builtin_for, with_nvshmem, call_primitive, Source)
        return hashlib.sha256((super().hash() + ours).encode()).hexdigest()


def compile_kernel(source: Source, target: Any, options: dict[str, Any]) -> Any:
    """A kernel that calls NVSHMEM gets no cubin. Its metadata has the `nvshmem_calls`."""
    settings = triton.knobs.runtime
    with _HOOK_LOCK:
        earlier, settings.add_stages_inspection_hook = settings.add_stages_inspection_hook, _hook
        try:
            return triton.compile(source, target=target, options=options)
        finally:
            settings.add_stages_inspection_hook = earlier


def ptx_of(compiled: Any) -> str:
    # LLVM counts each line of inline assembly as a line of the source, which misplaces loads.
    ptx = _INLINE_ASSEMBLY.sub(lambda block: _LOC.sub("", block[0]), compiled.asm["ptx"])
    ptx = _with_callers_lines(ptx)
    return _VERSION.sub(_for_our_linker, ptx) if compiled.metadata.nvshmem_calls else ptx


def _with_callers_lines(ptx: str) -> str:
    """Triton 3.6 tells only in a comment where the kernel calls a function of another file."""
    name = os.path.basename(dict(ptx_text.FILE.findall(ptx)).get("1", ""))
    caller = re.compile(rf"@\[ {re.escape(name)}:(\d+):(\d+)")

    def moved(directive: re.Match[str]) -> str:
        found = caller.search(directive["callers"])
        return f".loc 1 {found[1]} {found[2]}" if found else directive[0]

    return _INLINED_LOC.sub(moved, ptx)


def _for_our_linker(directive: re.Match[str]) -> str:
    """Triton names the PTX version of its own assembler, which may be newer than the linker."""
    major, minor = compiler_named("nvrtc").version()
    known = (8, min(minor, 8)) if major == 12 else (major - 4, minor)
    return ".version {}.{}".format(*min(known, (int(directive[1]), int(directive[2]))))


def _hook(_: Any = None, stages: Any = None, options: Any = None, *others: Any) -> Any:
    if stages is None:  # Triton asks what to add to its cache's key
        return "", ""
    make_llir, make_cubin = stages["llir"], stages["cubin"]

    def linked(module: Any, metadata: dict[str, Any]) -> str:
        text, shared, calls = with_nvshmem(make_llir(module, metadata), metadata["shared"])
        if calls and metadata["num_warps"] != options.num_warps:
            raise Unsupported(
                "a kernel that calls NVSHMEM cannot use warp_specialize, since a call needs all "
                "the warps of its program"
            )
        metadata.update(shared=shared, nvshmem_calls=calls)
        return text

    def assembled(ptx: str, metadata: dict[str, Any]) -> Any:
        return b"" if metadata["nvshmem_calls"] else make_cubin(ptx, metadata)

    stages.update(llir=linked, cubin=assembled)
    return None
