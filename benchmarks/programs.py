"""From a whole program to its output on 4 PEs, beside nvcc with NVSHMEM's headers, and mpirun.

It needs a GPU and Open MPI. A person pauses between runs, while the pool starts its spare workers
anew. So runs are timed after a pause, and also with none.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bare_pes import mps
from harness import describe_machine, median_seconds, report, require_gpu, seconds

import nvshmem_lab as nl
from nvshmem_lab.backends.gpu.topology.survey import survey
from nvshmem_lab.compiler.toolchain import installation

PES = 4
RING = Path(__file__).with_name("ring_program.cu").read_text()
edits = itertools.count(time.time_ns() % 10**9)


def source(edit):
    return RING.replace("EDIT", str(edit))


def wanted(edit):
    return [f"PE {pe} received {(pe - 1) % PES + edit}\n" for pe in range(PES)]


def build_with_nvcc(folder, edit):
    nvshmem = installation.require_nvshmem()
    libraries = nvshmem.device_library.parent
    (folder / "ring.cu").write_text(source(edit))
    compiling = ["-rdc=true", f"-arch={survey().gpus[0].arch}", f"-I{nvshmem.include}"]
    linking = [f"-L{libraries}", "-lnvshmem_device", "-l:libnvshmem_host.so.3"]
    command = [installation.find_nvcc(), *compiling, "ring.cu", *linking, "-o", "ring"]
    subprocess.run(command, cwd=folder, check=True)


def run_with_mpirun(folder, edit, settings):
    libraries = installation.require_nvshmem().device_library.parent
    environment = os.environ | settings | {"NVSHMEM_BOOTSTRAP": "MPI"}
    environment["LD_LIBRARY_PATH"] = f"{libraries}:{environment.get('LD_LIBRARY_PATH', '')}"
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(PES), "./ring"]
    printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    assert set(printed.splitlines(keepends=True)) >= set(wanted(edit)), printed


def by_hand(trials):
    with tempfile.TemporaryDirectory() as name, mps(PES, len(survey().gpus)) as settings:
        folder, edit = Path(name), next(edits)
        build = median_seconds(lambda: build_with_nvcc(folder, edit), trials)
        return build, median_seconds(lambda: run_with_mpirun(folder, edit, settings), trials)


def in_the_pool(pool, edit_numbers, pause):
    def timed(edit):
        def run():
            assert pool.run_program(source(edit)).stdout == wanted(edit)

        time.sleep(pause)
        return seconds(run)

    return statistics.median(map(timed, edit_numbers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--pause", type=float, default=4, help="in seconds")
    options = parser.parse_args()
    require_gpu()
    describe_machine()
    build, mpirun = by_hand(options.trials)
    report("nvcc, with NVSHMEM's headers", build)
    report("mpirun", mpirun)
    with nl.Pool(PES, "gpu") as pool:
        first = next(edits)
        report("the pool's first program", in_the_pool(pool, [first], 0))
        for name, pause in [("after a pause", options.pause), ("with no pause", 0)]:
            edited = in_the_pool(pool, itertools.islice(edits, options.trials), pause)
            unchanged = in_the_pool(pool, [first] * options.trials, pause)
            report(f"edited, {name}", edited, ("nvcc and mpirun", build + mpirun))
            report(f"unchanged, {name}", unchanged, ("mpirun", mpirun))


if __name__ == "__main__":
    main()
