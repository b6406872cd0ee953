"""NVRTC and nvcc behind one contract."""

from __future__ import annotations

from .contract import Compiler, Job, Link, Output

__all__ = ["Compiler", "Job", "Link", "Output", "compiler_named"]


def compiler_named(name: str) -> Compiler:
    if name == "nvcc":
        from .nvcc import Nvcc

        return Nvcc.find()
    from .nvrtc import Nvrtc

    return Nvrtc()
