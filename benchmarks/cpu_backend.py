"""The CPU backend, bounds checks on, beside plain C loops and Numba's CUDA simulator.

Kernel times are those of a whole launch as the user sees it, on one PE unless said otherwise.
"""

import ctypes
import functools
import importlib.util
import itertools
import os
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from harness import describe_machine, jupyter_kernel, report, seconds, side_by_side

import nvshmem_lab as nl

HERE = Path(__file__).parent
SIDE = 1024
N = SIDE * SIDE


def launches(pool):
    module = pool.compile(HERE / "kernels.cu")
    x, y, sums = pool.full(N, 1, "float32"), pool.zeros(N), pool.zeros(N // 256)
    return {
        "saxpy": lambda: module["saxpy"][N // 256, 256](y, x, 2.0, N),
        "jacobi": lambda: module["jacobi"][(SIDE // 32, SIDE // 8), (32, 8)](y, x, SIDE),
        "reduce": lambda: module["reduce"][N // 256, 256](sums, x),
    }


def plain_loops(folder):
    subprocess.run(
        ["gcc", "-O3", "-shared", "-fPIC", HERE / "loops.c", "-o", folder / "loops.so"], check=True
    )
    library, x, y = ctypes.CDLL(folder / "loops.so"), np.ones(N, "f"), np.ones(N, "f")
    return {
        "saxpy": lambda: library.saxpy(y.ctypes, x.ctypes, ctypes.c_float(2), N),
        "jacobi": lambda: library.jacobi(y.ctypes, x.ctypes, SIDE),
        "reduce": lambda: library.reduce(y.ctypes, x.ctypes, N),
    }


def at_once(first, second):
    thread = threading.Thread(target=second)
    thread.start()
    first()
    thread.join()


def kernels(folder):
    with nl.Pool(1, "cpu") as one, nl.Pool(1, "cpu") as other, nl.Pool(2, "cpu") as two:
        loops, on_one, on_other, on_two = plain_loops(folder), *map(launches, (one, other, two))
        for name, launch in on_one.items():
            ours, plain = side_by_side(launch, loops[name])
            report(f"{name}, 1M threads", ours, ("gcc -O3", plain))
            both, alone = side_by_side(on_two[name], launch)
            report(f"{name}, 1M threads on each of two PEs", both, ("one PE", alone))
            # Virtual cores may share a real one, and then any two processes slow each other.
            both, apart = side_by_side(
                on_two[name], functools.partial(at_once, launch, on_other[name])
            )
            report(f"{name}, the same", both, ("two unrelated pools at once", apart))
            if importlib.util.find_spec("numba"):
                import numba_kernels

                scaled = seconds(getattr(numba_kernels, name)) * N / numba_kernels.THREADS
                report(
                    f"{name}, Numba's simulator, scaled from {numba_kernels.THREADS} threads",
                    scaled,
                    ("ours", ours),
                )


def edits(folder):
    (folder / "empty.cpp").write_text("#include <cmath>\n#include <cstdio>\n")
    command = ["g++", "-O1", "-shared", folder / "empty.cpp", "-o", folder / "empty.so"]
    cell = "%%cuda_kernel --pes 4 --backend cpu\n#include <nvshmem.h>\n"
    cell += "__global__ void k(int* x) {{ nvshmem_int_p(x, {}, 0); nvshmem_barrier_all(); }}"
    numbers = itertools.count()
    with jupyter_kernel(NVSHMEM_LAB_CACHE=os.fspath(folder / "cache")) as run:
        ours, theirs = side_by_side(
            lambda: run(cell.format(next(numbers))), lambda: subprocess.run(command, check=True), 15
        )
    report("edited cell to displayed result, 4 PEs", ours, ("g++", theirs))


def growth():
    with nl.Pool(1, "cpu") as pool:
        kernel, x = pool.compile(HERE / "kernels.cu")["tally"], pool.zeros(256, "int32")
        worker, smallest = psutil.Process(pool.pids[0]), None
        for millions in (1, 10, 100):
            launch = kernel[millions * N // 256, 256]
            each = (
                statistics.median(seconds(lambda launch=launch: launch(x)) for _ in range(5))
                / millions
            )
            smallest = smallest or each
            peak = (
                int(Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0])
                >> 10
            )
            report(
                f"a million of {millions}M threads with a barrier (peak {peak} MiB)",
                each,
                ("of 1M", smallest),
            )


def deadlocks():
    source = "#include <nvshmem.h>\n__global__ void k(int* x) { nvshmem_int_wait_until(x, 0, 1); }"
    for pes, shape in [(2, (1, 1)), (4, (1056, 256)), (64, (1, 32))]:
        with nl.Pool(pes, "cpu") as pool:
            launch, x = pool.compile(source)["k"][shape], pool.zeros(1, "int32")
            start = time.perf_counter()
            try:
                launch(x)
            except nl.KernelFault as fault:
                report(
                    f"{fault.kind} of {shape[0] * shape[1]} threads on each of {pes} PEs",
                    time.perf_counter() - start,
                )


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as name:
        kernels(Path(name))
        edits(Path(name))
    growth()
    deadlocks()
