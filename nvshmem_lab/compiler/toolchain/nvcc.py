"""nvcc, with the assembler and the linker that came with it."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import Unsupported
from ...support.scratch import scratch_folder
from . import installation
from .cache import cache_key
from .contract import CompileJob, JobInputs, Link, ToolOutput, assembler_flags, with_standard
from .release import code_digest
from .stamps import Stamp, stamp

# These add flags, choose the host compiler or add to its search path.
_VARIABLES = """NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN CPATH C_INCLUDE_PATH
    CPLUS_INCLUDE_PATH INCLUDES SYSTEM_INCLUDES CUDAFE_FLAGS NVVM_FLAGS PTXAS_FLAGS""".split()
# cub would launch kernels from the device, which needs a device runtime that we do not link.
NO_DEVICE_LAUNCHES = ("-DCUB_DISABLE_CDP", "-DCCCL_DISABLE_CDP")
REMEDY = "Install a CUDA toolkit (for CUDA 13: pip install 'cuda-toolkit[nvcc,nvvm]') and g++"

_HELPERS = ("nvcc", "nvcc.profile", "ptxas", "nvlink", "../nvvm/bin/cicc")
_OPTIONS_FILE = re.compile(r"-(?:optf|-options-file)[= ]+(\S+)")
_LINKED_FOLDER = re.compile(r"^include\d+/", re.MULTILINE)
_LINE_MARKER = re.compile(rb'^# 1 "(.*)"', re.MULTILINE)


@dataclass(frozen=True)
class Nvcc:
    """The compiler that runs nvcc's programs."""

    path: Path
    is_slow = True

    @classmethod
    def find(cls) -> Nvcc:
        if path := installation.find_nvcc():
            return cls(path)
        raise Unsupported(
            f"nvcc was not found in CUDA_HOME or on PATH. {REMEDY}, or use the default compiler, "
            "nvrtc."
        )

    def version(self) -> tuple[int, int]:
        banner = _banner(self.path, stamp(self.path))
        match = re.search(r"release (\d+)\.(\d+)", banner)
        if not match:
            raise Unsupported(f"{self.path} --version named no release: {banner}")
        return int(match[1]), int(match[2])

    def identity(self) -> str:
        folder = self.path.resolve().parent
        return cache_key(
            code_digest(Nvcc, with_standard),
            self.path,
            _banner(self.path, stamp(self.path)),
            [stamp(folder / name) for name in _HELPERS],
            _variables(),
            _options_files(_variables()),
        )

    def inputs(self, job: CompileJob) -> JobInputs | None:
        """The preprocessor's own output, which shows whatever it read or failed to find."""
        try:
            with scratch_folder() as folder:
                text = self._run(folder, "-E", *write_job(job, folder)).code
                files = {_linked(folder, os.fsdecode(file)) for file in _LINE_MARKER.findall(text)}
        except OSError:  # the compile itself says why
            return None
        if not text:
            return None
        digest = cache_key(text.replace(bytes(folder), b""), _options_files(job.flags))
        return JobInputs(digest, {file: stamp(file) for file in files})

    def preprocess(self, job: CompileJob, name: str = "unit.cu") -> ToolOutput:
        """The preprocessor's output, with its macros' definitions. `name` chooses the language."""
        with scratch_folder() as folder:
            arguments = write_job(job, folder, name)
            return self._run(folder, "-E", "-Xcompiler=-dD,-P", *arguments)

    def compile(self, job: CompileJob) -> ToolOutput:
        with tempfile.TemporaryDirectory() as name:
            code, log = self._run(Path(name), f"-{job.product}", *write_job(job, Path(name)))
        folders = {f"include{n}/": f"{folder}/" for n, folder in enumerate(job.include_dirs)}
        return ToolOutput(code, _LINKED_FOLDER.sub(lambda m: folders.get(m[0], m[0]), log))

    def link(self, link: Link) -> ToolOutput:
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

    def _run(self, folder: Path, *arguments: str) -> ToolOutput:
        done = capture([str(self.path), *arguments, "-o", "output"], folder)
        return ToolOutput(b"" if done.returncode else (folder / "output").read_bytes(), done.stdout)


def write_job(job: CompileJob, folder: Path, name: str = "unit.cu") -> list[str]:
    """Write the job's files, and return the arguments that compile them from that folder."""
    for header, text in job.headers.items():
        (folder / header).write_text(text, encoding="utf-8")
    (folder / name).write_text(job.source, encoding="utf-8")
    flags = [f"-arch={job.arch}", "--expt-relaxed-constexpr", "-I."]
    # nvcc hands its arguments to a shell, so users' folders go in under plain names.
    for index, target in enumerate(job.include_dirs):
        (folder / f"include{index}").symlink_to(target)
        flags.append(f"-Iinclude{index}")
    if job.source_dir:
        (folder / "source").symlink_to(job.source_dir)
        flags.append("-Xcompiler=-iquote,source,-idirafter,source")
    if job.relocatable:
        flags.append("-rdc=true")
    return [*flags, *with_standard(job.flags), name]


def _linked(folder: Path, file: str) -> str:
    """A path to the file that outlasts the temporary folder."""
    return file if os.path.isabs(file) else os.path.realpath(folder / file)


def _variables() -> list[str]:
    return [os.environ.get(name, "") for name in _VARIABLES]


def _options_files(flags: Sequence[str]) -> list[Stamp | None]:
    lists = _OPTIONS_FILE.findall(" ".join(flags))
    return [stamp(file) for files in lists for file in files.split(",")]


@functools.cache
def _banner(path: Path, found: Stamp | None) -> str:
    return capture([str(path), "--version"]).stdout


def capture(command: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run a tool, with all that it says in `stdout`. Its temporary files go in `folder` too."""
    return subprocess.run(
        command,
        cwd=folder or "/",
        env=os.environ | {"TMPDIR": str(folder)} if folder else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
