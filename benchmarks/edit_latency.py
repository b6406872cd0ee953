"""From an edited cell to its displayed result, beside NVRTC with NVSHMEM's real headers plus link.

The cells run in a real Jupyter kernel on 4 PEs, and are timed from the client. It needs a GPU.
With --waits it times the slow cases instead: an empty cache, library headers and new collectives.
"""

import argparse
import itertools
import os
import tempfile
import time

from harness import (
    describe_machine,
    jupyter_kernel,
    median_seconds,
    medians,
    report,
    require_gpu,
    seconds,
)
from in_turn import COLLECTIVES

from nvshmem_lab.backends.gpu.topology.survey import survey
from nvshmem_lab.compiler.nvshmem import real_headers
from nvshmem_lab.compiler.nvshmem.prebuild import missing_groups
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.compiler.toolchain.compilers import CompileJob, Link, compiler_named

BODIES = {
    "who am I": "*out = nvshmem_n_pes() + EDIT;",
    "put and barrier": """int n = nvshmem_n_pes();
        nvshmem_int_p(out, n + EDIT, (nvshmem_my_pe() + 1) % n);
        nvshmem_barrier_all();""",
}
# These statements are compiled and loaded, but no PE comes to them.
UNREACHED = "*out = nvshmem_n_pes() + EDIT; if (nvshmem_n_pes() > 64) {{ {}; }}"
LIBRARIES = {
    "cuda/atomic": "cuda::atomic_ref<int, cuda::thread_scope_device>(*out).fetch_add(1)",
    "cooperative_groups.h": "cooperative_groups::this_thread_block().sync()",
    "cub/block/block_reduce.cuh": "*out = cub::BlockReduce<int, 128>().Sum(*out)",
    "cub/cub.cuh": "*out = cub::BlockReduce<int, 128>().Sum(*out)",
}
# The last that is built in the background.
RARE_COLLECTIVE = "nvshmemx_double_prod_reducescatter_warp", "(double*)out, (double*)out, 1"
edits = itertools.count(1000)


def source(body, edit, header=None):
    includes = "".join(f"#include <{name}>\n" for name in ("nvshmem.h", header) if name)
    return f"{includes}__global__ void k(int* out) {{ {body.replace('EDIT', str(edit))} }}"


def build_with_real_headers(body, compiler="nvrtc"):
    tool, nvshmem, arch = (
        compiler_named(compiler),
        installation.require_nvshmem(),
        survey().gpus[0].arch,
    )
    text = real_headers.PRELUDE + source(body, next(edits))
    ptx = tool.compile(CompileJob(text, {}, arch, "ptx", True, (nvshmem.include,))).code
    assert tool.link(Link(ptx.decode(), arch, library=nvshmem.device_library)).code


def run_cell(run, body, edit, header=None):
    cell = "%%cuda_kernel --pes 4 --backend gpu\n" + source(body, edit, header)
    assert run(cell).endswith(str(4 + edit))


def edit_seconds(run, statement="", header=None):
    return seconds(lambda: run_cell(run, UNREACHED.format(statement), next(edits), header))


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


def measure_libraries(run):
    for header, statement in LIBRARIES.items():
        first = edit_seconds(run, statement, header)
        samples = [(edit_seconds(run), edit_seconds(run, statement, header)) for _ in range(7)]
        plain, edited = medians(samples)
        report(f"<{header}>: first compile", first)
        report(f"<{header}>: edit", edited, (f"a plain edit ({1000 * plain:.0f} ms)", plain))


def measure_collective(run, name, arguments, when):
    statement = f"{name}(NVSHMEM_TEAM_WORLD, {arguments})"
    first = edit_seconds(run, statement)
    report(f"{name}: {when}", first, ("its next edit", edit_seconds(run, statement)))


def measure_idle(run, limit):
    arch, start = survey().gpus[0].arch, time.monotonic()
    before = left = len(missing_groups(arch))
    while left and time.monotonic() - start < limit:
        time.sleep(1)
        left = len(missing_groups(arch))
    idle = time.monotonic() - start
    print(f"In {idle:.0f} idle seconds, {before - left} of {before} missing wrappers were built.")
    measure_collective(run, *RARE_COLLECTIVE, "then")


def measure_waits(trials, idle):
    body, samples = BODIES["put and barrier"], []
    with tempfile.TemporaryDirectory() as folder:
        for trial in range(trials):
            os.environ.update(NVSHMEM_LAB_CACHE=f"{folder}/{trial}", NVSHMEM_LAB_PREBUILD="1")
            with jupyter_kernel() as run:
                first = seconds(lambda: run_cell(run, body, 0))
            with jupyter_kernel() as run:
                samples.append((first, seconds(lambda: run("%pes 4 --backend gpu"))))
                if trial < trials - 1:
                    continue
                first, start = medians(samples)
                report("first cell, empty cache", first, (f"%pes 4 ({start:.2f} s)", start))
                measure_libraries(run)
                for name, arguments in COLLECTIVES.items():
                    measure_collective(run, name, arguments, "first use")
                measure_idle(run, idle)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--cell", choices=BODIES, action="append")
    parser.add_argument("--waits", action="store_true", help="time only the slow cases")
    parser.add_argument("--idle", type=int, default=60, help="the most seconds to leave it idle")
    options = parser.parse_args()
    require_gpu()
    describe_machine()
    for name in options.cell or ([] if options.waits else BODIES):
        measure(name, BODIES[name], options.trials)
    if options.waits or not options.cell:
        measure_waits(options.trials, options.idle)


if __name__ == "__main__":
    main()
