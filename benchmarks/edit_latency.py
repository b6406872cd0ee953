"""From an edited cell to its displayed result, beside NVRTC with NVSHMEM's real headers plus link.

The cells run in a real Jupyter kernel on 4 PEs, and are timed from the client. It needs a GPU.
"""

import argparse
import itertools
import tempfile

from harness import (
    describe_machine,
    jupyter_kernel,
    median_seconds,
    medians,
    report,
    require_gpu,
    seconds,
)

from nvshmem_lab.backends.gpu.topology.survey import survey
from nvshmem_lab.compiler.nvshmem import real_headers
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.compiler.toolchain.compilers import CompileJob, Link, compiler_named

BODIES = {
    "who am I": "*out = nvshmem_n_pes() + EDIT;",
    "put and barrier": """int n = nvshmem_n_pes();
        nvshmem_int_p(out, n + EDIT, (nvshmem_my_pe() + 1) % n);
        nvshmem_barrier_all();""",
}
edits = itertools.count(1000)


def source(body, edit):
    return (
        f"#include <nvshmem.h>\n__global__ void k(int* out) {{ {body.replace('EDIT', str(edit))} }}"
    )


def build_with_real_headers(body, compiler="nvrtc"):
    tool, nvshmem, arch = (
        compiler_named(compiler),
        installation.require_nvshmem(),
        survey().gpus[0].arch,
    )
    text = real_headers.PRELUDE + source(body, next(edits))
    ptx = tool.compile(CompileJob(text, {}, arch, "ptx", True, (nvshmem.include,))).code
    assert tool.link(Link(ptx.decode(), arch, library=nvshmem.device_library)).code


def run_cell(run, body, edit):
    assert run("%%cuda_kernel --pes 4 --backend gpu\n" + source(body, edit)).endswith(str(4 + edit))


def first_notebook(body, cache):
    """With an empty cache: the first cell, and then an edit."""
    with jupyter_kernel(NVSHMEM_LAB_CACHE=cache) as run:
        first = seconds(lambda: run_cell(run, body, 0))
        return first, median_seconds(lambda: run_cell(run, body, next(edits)), 21)


def later_notebook(body, cache):
    """A pool's start, the same cell as a notebook's first, and then a cell that does nothing."""
    with jupyter_kernel(NVSHMEM_LAB_CACHE=cache) as run:
        start = seconds(lambda: run("%pes 4 --backend gpu"))
        return start, seconds(lambda: run_cell(run, body, 0)), seconds(lambda: run("pass"))


def measure(name, body, trials):
    baseline = median_seconds(lambda: build_with_real_headers(body), trials)
    with tempfile.TemporaryDirectory() as folder:
        caches = [f"{folder}/{trial}" for trial in range(trials)]
        first, edited = medians(first_notebook(body, cache) for cache in caches)
        start, unchanged, empty = medians(later_notebook(body, caches[0]) for _ in range(5))
    report(f"{name}: edited cell to displayed result", edited)
    report(f"{name}: NVRTC with the real headers, plus link", baseline, ("an edit", edited))
    if installation.find_nvcc():
        by_nvcc = seconds(lambda: build_with_real_headers(body, "nvcc"))
        report(f"{name}: nvcc, plus link", by_nvcc, ("an edit", edited))
    report(f"{name}: %pes 4", start)
    report(f"{name}: first cell, empty cache", first, ("the baseline", baseline))
    report(f"{name}: the same, less the pool's start", first - start, ("the baseline", baseline))
    report(f"{name}: unchanged cell in a new notebook", unchanged, ("`pass`", empty))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--cell", choices=BODIES, action="append")
    options = parser.parse_args()
    require_gpu()
    describe_machine()
    for name in options.cell or BODIES:
        measure(name, BODIES[name], options.trials)


if __name__ == "__main__":
    main()
