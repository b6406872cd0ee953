"""What checking costs: a Jacobi step on 4 PEs, in CPU time and memory of all the workers."""

import statistics
import time
from pathlib import Path

from harness import describe_machine, report

import nvshmem_lab as nl


def cpu_seconds(pool):
    # Linux's clock of another process's CPU time is finer than /proc's counters.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pool.pids)


def peak_mib(pool):
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pool.pids]
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) >> 10


def cost(pool, launch, repeats):
    samples = []
    for _ in range(repeats + 1):
        before = cpu_seconds(pool)
        launch()
        samples.append(cpu_seconds(pool) - before)
    return statistics.median(samples[1:])


def measure(side):
    with nl.Pool(4, "cpu") as pool:
        now, following = pool.full(side * side, 1, "float32"), pool.zeros(side * side)
        kernel = pool.compile(Path(__file__).with_name("kernels.cu"))["jacobi"][
            (side // 32, side // 8), (32, 8)
        ]
        plain = cost(pool, lambda: kernel(following, now, side), 11)
        checked = cost(pool, lambda: kernel.options(check=True)(following, now, side), 3)
        report(
            f"{side} x {side} on each PE, checked (peak {peak_mib(pool)} MiB)",
            checked,
            ("unchecked", plain),
        )
        return checked / side**2


if __name__ == "__main__":
    describe_machine()
    small, large = measure(1024), measure(3264)
    report("ten times the cells, for each million", large * 1e6, ("the smaller", small * 1e6))
