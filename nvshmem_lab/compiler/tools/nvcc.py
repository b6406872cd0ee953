"""nvcc, with the assembler and the linker that came with it."""

from __future__ import annotations

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ...errors import Unsupported
from .. import toolchain
from .contract import Job, Link, Output, assembler_flags, with_standard


@dataclass(frozen=True)
class Nvcc:
    path: Path
    is_slow = True

    @classmethod
    def find(cls) -> Nvcc:
        if path := toolchain.find_nvcc():
            return cls(path)
        raise Unsupported(
            "nvcc was not found in CUDA_HOME or on PATH. Install a CUDA toolkit (for CUDA 13: "
            "pip install 'cuda-toolkit[nvcc,nvvm]') and g++, or use the default compiler, nvrtc."
        )

    def version(self) -> tuple[int, int]:
        match = re.search(r"release (\d+)\.(\d+)", self.identity())
        if not match:
            raise Unsupported(f"{self.path} --version named no release: {self.identity()}")
        return int(match[1]), int(match[2])

    def identity(self) -> str:
        return _identity(self.path)

    def compile(self, job: Job) -> Output:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for header, text in job.headers.items():
                (folder / header).write_text(text, encoding="utf-8")
            (folder / "unit.cu").write_text(job.source, encoding="utf-8")
            # nvcc hands its arguments to a shell, so users' folders go in under plain names.
            for index, target in enumerate(job.include_dirs):
                (folder / f"include{index}").symlink_to(target)
            flags = [f"-{job.product}", f"-arch={job.arch}", "--expt-relaxed-constexpr", "-I."]
            flags += [f"-Iinclude{index}" for index in range(len(job.include_dirs))]
            flags += ["-rdc=true"] if job.relocatable else []
            return self._run(folder, *flags, *with_standard(job.flags), "unit.cu")

    def link(self, link: Link) -> Output:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "cell.ptx").write_text(link.ptx, encoding="utf-8")
            flags = ["-cubin", f"-arch={link.arch}"]
            tuning = [f"-Xptxas={flag}" for flag in assembler_flags(link.flags)]
            if not link.library:
                return self._run(folder, *flags, *tuning, "cell.ptx")
            cell = self._run(folder, *flags, *tuning, "-rdc=true", "cell.ptx")
            if not cell.code:
                return cell
            objects = {
                f"{index}.cubin": code for index, code in enumerate([cell.code, *link.objects])
            }
            for file, code in objects.items():
                (folder / file).write_bytes(code)
            (folder / "libdevice_side.a").symlink_to(link.library)
            libraries = ["-L.", "-ldevice_side", "--cudadevrt=none"]
            return self._run(folder, *flags, "-dlink", *objects, *libraries)

    def _run(self, folder: Path, *arguments: str) -> Output:
        done = _capture([str(self.path), *arguments, "-o", "output"], folder)
        return Output(b"" if done.returncode else (folder / "output").read_bytes(), done.stdout)


@functools.cache
def _identity(path: Path) -> str:
    return f"{path}\n{_capture([str(path), '--version']).stdout}"


def _capture(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
