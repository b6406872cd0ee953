"""A pool's start and its kernels' times, beside bare processes and nvcc. It needs a GPU."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bare_pes import ELEMENTS, bare_pes

# A short kernel's time moves by a few percent from one set of processes to the next.
PES, REPEATS, ROUNDS = 4, 101, 7
SOURCE = Path(__file__).with_name("traffic.cu")
WHO_AM_I = "#include <nvshmem.h>\n__global__ void k(int* pe) { *pe = nvshmem_my_pe(); }"
# A name, the kernel, its grid and block, and n.
CASES = [
    ("signal ping-pong, 1,000 rounds", "ping_pong", 1, 1, 1000),
    ("block put, 4 B", "block_put", 1, 256, 1),
    ("block put, 64 KiB", "block_put", 4, 256, 16 << 10),
    ("block put, 4 MiB", "block_put", 64, 256, 1 << 20),
    ("block put, 128 MiB", "block_put", 256, 256, ELEMENTS),
    ("Jacobi step, 4096 x 4096 a PE", "jacobi", 4096, 256, 4096),
]


def starts(gpus):
    def ours():
        start = time.perf_counter()
        with nl.Pool(PES, "gpu") as pool:
            pool.compile(WHO_AM_I)["k"][1, 1]()
            return time.perf_counter() - start

    def bare():
        start = time.perf_counter()
        with bare_pes(PES, gpus):
            return time.perf_counter() - start

    pooled, alone = medians((ours(), bare()) for _ in range(3))
    report("pool start to first result", pooled, ("bare processes", alone))


def built_by_nvcc(arch):
    nvcc, nvshmem = installation.find_nvcc(), installation.require_nvshmem()
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-arch={arch}", "-rdc=true", "-cubin", f"-I{nvshmem.include}"]
        subprocess.run([nvcc, *flags, SOURCE, "-o", "own.cubin"], cwd=folder, check=True)
        link = [nvcc.with_name("nvlink"), f"-arch={arch}", "own.cubin", nvshmem.device_library]
        subprocess.run([*link, "-o", "linked.cubin"], cwd=folder, check=True)
        return Path(folder, "linked.cubin").read_bytes()


def by_hand(cubin, gpus):
    with bare_pes(PES, gpus) as pipes:
        for pipe in pipes:
            pipe.send(cubin)
        for _, *launch in CASES:
            for pipe in pipes:
                pipe.send((*launch, REPEATS))
            yield max(statistics.median(pipe.recv()) for pipe in pipes) / 1000


def pooled():
    with nl.Pool(PES, "gpu") as pool:
        module, flag = pool.compile(SOURCE), pool.zeros(1, "uint64")
        arrays = pool.zeros(ELEMENTS), pool.zeros(ELEMENTS), flag
        for _, name, grid, block, n in CASES:
            launch = module[name][grid, block].options(repeats=REPEATS, reset=[flag], timeout=20)
            yield [
                launch.options(inline=full).time(*arrays, n).median_ms / 1000
                for full in (True, False)
            ]


def kernel_times(cubin, gpus):
    rounds = [
        [(*ours, hand) for ours, hand in zip(list(pooled()), by_hand(cubin, gpus), strict=True)]
        for _ in range(ROUNDS)
    ]
    for (name, *_), samples in zip(CASES, zip(*rounds, strict=True), strict=True):
        full, quick, hand = medians(samples)
        ratios = [ours / theirs for ours, _, theirs in samples]
        report(f"{name}: full build", full, ("nvcc, by hand", hand))
        print(f"{name}: single rounds gave {min(ratios):.3f} to {max(ratios):.3f}")
        report(f"{name}: quick build", quick, ("the full build", full))


if __name__ == "__main__":
    # Imported here, since the bare processes import this file and must not pay for these.
    from harness import describe_machine, medians, report, require_gpu

    import nvshmem_lab as nl
    from nvshmem_lab.backends.gpu.topology.survey import survey
    from nvshmem_lab.compiler.toolchain import installation

    require_gpu()
    describe_machine()
    gpus = survey().gpus
    starts(len(gpus))
    if not installation.find_nvcc():
        raise SystemExit(print("Kernel times are skipped, since they need nvcc."))
    kernel_times(built_by_nvcc(gpus[0].arch), len(gpus))
