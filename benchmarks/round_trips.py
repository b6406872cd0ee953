"""A launch and a large transfer, beside ipyparallel. On the GPU backend if there is a GPU."""

import logging
import resource
import subprocess
import sys

import ipyparallel
import numpy as np
from harness import describe_machine, median_seconds, report, side_by_side

import nvshmem_lab as nl
from nvshmem_lab.workers.cluster.engines import CONTROLLER_FLAGS

SOURCE = "#include <nvshmem.h>\n__global__ void k(int* x) { *x = nvshmem_my_pe(); }"
NBYTES = 256 << 20
BY_HAND = f"""
import statistics, time, numpy as np
from cuda.bindings import driver as cuda
cuda.cuInit(0)
cuda.cuCtxSetCurrent(cuda.cuDevicePrimaryCtxRetain(0)[1])
data, address, samples = np.ones({NBYTES}, np.uint8), cuda.cuMemAlloc({NBYTES})[1], []
for _ in range(5):
    start = time.perf_counter()
    cuda.cuMemcpyHtoD(address, data.copy(), {NBYTES})
    cuda.cuMemcpyDtoH(back := np.empty_like(data), address, {NBYTES})
    samples.append(time.perf_counter() - start)
assert back.all()
print(statistics.median(samples))
"""


def launch_seconds(pool):
    kernel, x = pool.compile(SOURCE)["k"], pool.zeros(1, "int32")
    return median_seconds(lambda: kernel[1, 1](x), 3001)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def transfers(pool, engine):
    data, x = np.ones(NBYTES, np.uint8), pool.empty(NBYTES, "uint8")

    def ours():
        x.set(data, pe=0)
        return x.pe(0)

    def theirs():
        engine.push({"data": data}, block=True)
        engine.pull("data", block=True)

    before = peak_bytes()
    assert ours().all()
    copies = (peak_bytes() - before) / NBYTES
    pooled, pushed = side_by_side(ours, theirs, 5)
    report("ipyparallel: push and pull 256 MiB", pushed, ("ours", pooled))
    print(f"The notebook's peak memory grew by {copies:.2f} times the array, the result included.")
    if pool.backend == "gpu":
        by_hand = float(subprocess.check_output([sys.executable, "-c", BY_HAND]))
        report("256 MiB to a PE and back", pooled, ("a NumPy copy and cuMemcpy", by_hand))


def main():
    describe_machine()
    quick = {"controller_args": CONTROLLER_FLAGS, "delay": 0, "log_level": logging.ERROR}
    with ipyparallel.Cluster(n=4, **quick) as client, nl.Pool(4) as pool:
        engines = client[:]
        no_op = median_seconds(lambda: engines.apply_sync(lambda: None), 101)
        four = launch_seconds(pool)
        report(f"launch to Result, 4 PEs, {pool.backend} backend", four)
        report("ipyparallel: a no-op on 4 engines", no_op, ("a launch", four))
        transfers(pool, client[0])
    with nl.Pool(8) as pool:
        report("launch to Result, 8 PEs", launch_seconds(pool), ("4 PEs", four))


if __name__ == "__main__":
    main()
