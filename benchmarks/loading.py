"""Loading the extension beside `import numpy`, and a plain CUDA compile beside nvcc4jupyter's."""

import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time

from harness import describe_machine, report, side_by_side

import nvshmem_lab as nl
from nvshmem_lab.compiler.toolchain import installation

IN_A_NEW_SHELL = """
import sys, time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("pass")
start = time.perf_counter()
shell.run_cell(sys.argv[1]).raise_error()
print(time.perf_counter() - start)
mapped = open("/proc/self/maps").read()
assert not [name for name in ("libcuda", "nvrtc", "nvJitLink", "llvmlite") if name in mapped]
"""
KERNEL = "__global__ void k(float* x) {{ x[threadIdx.x] *= {}; }}"
edits = itertools.count(time.time_ns() % 10**9)


def in_a_new_shell(cell):
    command = [sys.executable, "-c", IN_A_NEW_SHELL, cell]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(5))


def plain_compile():
    """nvcc4jupyter compiles a whole program, so its cell also has a `main`."""
    from IPython.core.interactiveshell import InteractiveShell
    from nvcc4jupyter.plugin import NVCCPlugin

    nvcc = installation.find_nvcc()
    os.environ["PATH"] = f"{nvcc.parent}{os.pathsep}{os.environ['PATH']}"
    plugin = NVCCPlugin(InteractiveShell.instance())

    def theirs():
        plugin._save_source("k.cu", KERNEL.format(next(edits)) + "\nint main() {}", "edit")
        plugin._compile("edit", compiler_args=f"-arch=sm_90 -L{nvcc.parents[1] / 'lib'}")

    ours, nvcc4jupyter = side_by_side(lambda: nl.compile(KERNEL.format(next(edits))), theirs, 5)
    report("nvcc4jupyter: compile of a plain CUDA cell", nvcc4jupyter, ("ours", ours))


def main():
    describe_machine()
    ours, numpy = map(in_a_new_shell, ["%load_ext nvshmem_lab", "import numpy"])
    report("%load_ext nvshmem_lab, which loaded no CUDA or LLVM", ours, ("import numpy", numpy))
    if not (installation.find_nvcc() and importlib.util.find_spec("nvcc4jupyter")):
        print("The compile is skipped, since it needs nvcc and nvcc4jupyter.")
        return
    with tempfile.TemporaryDirectory() as os.environ["NVSHMEM_LAB_CACHE"]:
        plain_compile()


if __name__ == "__main__":
    main()
