"""Memory and descriptors of the notebook's process and each worker, all through a long run.

It runs in a real Jupyter kernel. Each edit is a new source, so none comes from the cache.
"""

import argparse
import json
import time

import psutil
from harness import describe_machine, jupyter_kernel

CELL = """%%cuda_kernel shift<<<2, 32>>>(y, x, data, n=64)
#include <nvshmem.h>
__global__ void shift(long* dst, const long* src, const long* data, int n, int* n_pes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
    if (i < n) nvshmem_long_p(dst + i, src[i] + data[i] + SALT, next);
    n_pes[i] = nvshmem_n_pes();
}"""

SET_UP = """
import gc, numpy as np, nvshmem_lab as nl
pool, data = nl.current_pool(), np.arange(64)
x, y = nl.array(data), nl.zeros(64, "int64")

def launch(times, salt):
    for _ in range(times):
        out = nl.zeros(64, "int64")
        assert (shift[2, 32](out, x, data, n=64)["n_pes"] == pool.pes).all()
        assert (out.numpy() == 2 * data + salt).all()
"""


def measure(run):
    pids = json.loads(run("import os; gc.collect(); print([os.getpid(), *pool.pids])"))
    processes = map(psutil.Process, pids)
    return [(each.pid, each.memory_info().rss / 2**20, each.num_fds()) for each in processes]


def soak(run, edits, launches):
    """Yields a measurement after each fifth of the run."""
    for edit in range(1, edits + 1):
        salt = time.time_ns()
        run(CELL.replace("SALT", f"{salt}L"))
        run(f"launch({launches // edits}, {salt})")
        if edit % max(1, edits // 5) == 0:
            yield edit, measure(run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", nargs="?", choices=("auto", "cpu", "gpu"), default="auto")
    parser.add_argument("--pes", type=int, default=2)
    parser.add_argument("--launches", type=int, default=10_000)
    parser.add_argument("--edits", type=int, default=200)
    options = parser.parse_args()
    describe_machine()
    names = ["notebook", *(f"PE {pe}" for pe in range(options.pes))]
    print(f"{'edits':>5}{'launches':>10}" + "".join(f"{name:>23}" for name in names))
    pids = set()
    with jupyter_kernel() as run:
        run(f"%pes {options.pes} --backend {options.backend}")
        run(SET_UP)
        for edits, found in soak(run, options.edits, options.launches):
            cells = "".join(f"{size:11.1f} MiB{fds:4} fds" for _, size, fds in found)
            print(f"{edits:5}{edits * (options.launches // options.edits):10}{cells}", flush=True)
            pids.update(pid for pid, _, _ in found)
    assert len(pids) == len(names), "a worker was replaced, which would hide its growth"


if __name__ == "__main__":
    main()
