"""From an edited cell to its displayed result, beside NVRTC with NVSHMEM's real headers plus link.

The cells run in a real Jupyter kernel on 4 PEs, and are timed from the client. It needs a GPU.
"""

import itertools
import statistics
import tempfile

from harness import describe_machine, jupyter_kernel, median_seconds, report, seconds

from nvshmem_lab.backends.gpu.backend import gpu_problem
from nvshmem_lab.backends.gpu.survey import survey
from nvshmem_lab.compiler import real_headers, toolchain
from nvshmem_lab.compiler.tools import Job, Link, compiler_named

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


def build_with_real_headers(body):
    nvrtc, nvshmem, arch = (
        compiler_named("nvrtc"),
        toolchain.require_nvshmem(),
        survey().gpus[0].arch,
    )
    text = real_headers.PRELUDE + source(body, next(edits))
    ptx = nvrtc.compile(Job(text, {}, arch, "ptx", True, (nvshmem.include,))).code
    assert nvrtc.link(Link(ptx.decode(), arch, library=nvshmem.device_library)).code


def run_edited(run, body):
    edit = next(edits)
    assert run("%%cuda_kernel --pes 4 --backend gpu\n" + source(body, edit)).endswith(str(4 + edit))


def pool_start():
    with jupyter_kernel() as run:
        return seconds(lambda: run("%pes 4 --backend gpu"))


def first_and_later_cells(body):
    with tempfile.TemporaryDirectory() as cache, jupyter_kernel(NVSHMEM_LAB_CACHE=cache) as run:
        return seconds(lambda: run_edited(run, body)), median_seconds(
            lambda: run_edited(run, body), 21
        )


def main():
    if problem := gpu_problem():
        print(f"Skipped, since it needs a GPU: {problem}")
        return
    describe_machine()
    start = statistics.median(pool_start() for _ in range(3))
    report("pool start", start)
    for name, body in BODIES.items():
        baseline = median_seconds(lambda body=body: build_with_real_headers(body), 3)
        first, edited = map(
            statistics.median, zip(*(first_and_later_cells(body) for _ in range(3)), strict=True)
        )
        report(f"{name}: NVRTC with the real headers, plus link", baseline, ("an edit", edited))
        report(f"{name}: edited cell to displayed result", edited)
        report(f"{name}: first cell, empty cache", first, ("the baseline", baseline))
        report(
            f"{name}: the same, less the pool's start", first - start, ("the baseline", baseline)
        )


if __name__ == "__main__":
    main()
