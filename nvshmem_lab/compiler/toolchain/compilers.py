"""NVRTC and nvcc behind one contract."""

from __future__ import annotations

from .contract import CompileJob, Compiler, Link, ToolOutput

__all__ = ["CompileJob", "Compiler", "Link", "ToolOutput", "compiler_named"]


def compiler_named(name: str) -> Compiler:
    if name == "nvcc":
        from .nvcc import Nvcc

        return Nvcc.find()
    from .nvrtc import Nvrtc

    return Nvrtc()
