"""Tile IR bytecode, which tileiras makes into a cubin for any recent GPU."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from ...errors import CompileError, Unsupported
from ..toolchain import installation
from ..toolchain.architectures import base_arch
from ..toolchain.cache import Entry, cache_key, user_cache
from ..toolchain.compilers import ToolOutput
from ..toolchain.release import fingerprint
from ..toolchain.stamps import stamp
from ..toolchain.steps import run_step

MAGIC = b"\x7fTileIR\0"


def assemble(name: str, bytecode: bytes, arch: str) -> bytes:
    tileiras = installation.find_tool("tileiras")
    if tileiras is None:
        raise missing_tileiras()
    gpu = base_arch(arch)

    def build() -> Entry:
        output = run_step(functools.partial(_run, tileiras, bytecode, gpu), is_slow=True)
        if not output.code:
            raise CompileError(f"tileiras cannot build {name} for {gpu}: {output.log.strip()}")
        return (output.code,)

    identity = (fingerprint(), tileiras, stamp(tileiras), stamp(tileiras.with_name("ptxas")))
    return user_cache().fetch(cache_key("tile", identity, gpu, bytecode), build)[0]


def missing_tileiras() -> Unsupported:
    return Unsupported(
        "tile kernels run only on a GPU, and need tileiras 13.3 or later, which was not found. "
        f"In a clone of nvshmem_lab, run: {installation.install_command('cutile')}"
    )


def _run(tileiras: Path, bytecode: bytes, gpu: str) -> ToolOutput:
    # It would take its assembler from these, which may name another release than its own.
    environment = {k: v for k, v in os.environ.items() if k not in ("CUDA_HOME", "CUDA_PATH")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(bytecode)
        done = subprocess.run(
            [tileiras, "input", "-o", "output", "--gpu-name", gpu],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        return ToolOutput(
            b"" if done.returncode else Path(folder, "output").read_bytes(), done.stderr
        )
