"""How soon a notebook works again after a hang and after an illegal address. It needs a GPU.

The illegal address is provoked without MPS, where it can harm no other process.
"""

import statistics
import sys
import time

from harness import describe_machine, report, require_gpu, seconds

import nvshmem_lab as nl

TIMEOUT = 2
CIRCLE = """\
#include <nvshmem.h>
#include <nvshmemx.h>
__global__ void circle(uint64_t* flag, int* data) {
    int me = nvshmem_my_pe();
    if (me == 0) nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
    if (me == 1) nvshmem_signal_wait_until(flag + 1, NVSHMEM_CMP_EQ, 1);
    nvshmemx_signal_op(flag + 1 - me, 1, NVSHMEM_SIGNAL_SET, 1 - me);
    data[0] = -1;
}
"""
STRAY = """\
#include <nvshmem.h>
__global__ void stray(int* data) { if (nvshmem_my_pe()) data[1ll << 38] = 1; }
"""


def next_cell(pool):
    """A kernel that no cache has seen, from its source to its checked result."""
    number = time.time_ns() % 10**9
    source = (
        "#include <nvshmem.h>\n"
        f"__global__ void k(int* out) {{ nvshmem_int_p(out, {number}, 1 - nvshmem_my_pe()); }}"
    )
    assert pool.compile(source)["k"][1, 1]()["out"].tolist() == [[number]] * 2


def failing(kind, launch):
    """The error's text, and the seconds until it came."""
    start = time.perf_counter()
    try:
        launch()
    except kind as error:
        return str(error), time.perf_counter() - start
    sys.exit(f"the launch raised no {kind.__name__}")


def after_a_hang(pool):
    flag, data = pool.zeros(2, "uint64"), pool.full(1 << 20, 5, "int32")
    circle = pool.compile(CIRCLE)["circle"][1, 1].options(timeout=TIMEOUT)
    text, taken = failing(nl.LaunchTimeout, lambda: circle(flag, data))
    recovery = seconds(lambda: next_cell(pool))
    assert "PE 0, line 5: waits" in text
    assert "PE 1, line 6: waits" in text
    assert (data.numpy() == 5).all()
    return text, taken - TIMEOUT, recovery


def after_an_illegal_address(pool):
    stray = pool.compile(STRAY)["stray"][1, 1]
    text, taken = failing(nl.KernelFault, stray)
    return text, taken, seconds(lambda: next_cell(pool))


def measure(name, trial, mps, limit):
    """Whether the slowest of three trials had a working cell within `limit` seconds."""
    with nl.Pool(2, "gpu", mps=mps) as pool:
        next_cell(pool)
        texts, errors, cells = zip(*(trial(pool) for _ in range(3)), strict=True)
    slowest = max(map(sum, zip(errors, cells, strict=True)))
    print(f"\n{texts[-1]}")
    report(f"{name}: until the error", statistics.median(errors))
    report(f"{name}: the next cell", statistics.median(cells))
    report(f"{name}: both, slowest of 3", slowest, (f"the {limit} s allowed", limit))
    return slowest <= limit


def main():
    require_gpu()
    describe_machine()
    met = [
        measure("timeout", after_a_hang, mps=True, limit=1),
        measure("timeout without MPS", after_a_hang, mps=False, limit=1),
        measure("illegal address", after_an_illegal_address, mps=False, limit=4),
    ]
    if not all(met):
        sys.exit("A recovery took longer than is allowed.")


if __name__ == "__main__":
    main()
