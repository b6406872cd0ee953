"""The time from each event of the crash table to its error, and from there to a working launch."""

import functools
import sys
import tempfile
import time
from operator import methodcaller
from pathlib import Path

from harness import describe_machine, seconds

sys.path.insert(0, str(Path(__file__).parents[1]))

from nvshmem_lab.backends.gpu.host.backend import gpu_problem
from nvshmem_lab.compiler.toolchain import installation
from tests.pool.crashes import (
    CASES,
    PROGRAM_CASES,
    Scene,
    interrupted_compile,
    outcome_of,
    signalled_program,
)


def measure(name, backend, play):
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(backend, Path(folder))
        with scene.pool:
            error, delay = play(scene)
            assert error, name
            recovery = seconds(scene.marks)
    print(f"{name:<38}{type(error).__name__:<19}{delay:8.3f} s{recovery:12.3f} s", flush=True)
    return delay


def overfill(scene):
    return outcome_of(lambda: scene.pool.empty(1 << 40, "uint8"), [time.monotonic()])


def main():
    describe_machine()
    print(f"{'':<57}{'to error':>10}{'next launch':>14}")
    table = [
        (f"{backend}, {number.name}, {point}", backend, methodcaller("play", point, number))
        for backend, point, number in CASES
        if backend != "gpu" or not gpu_problem()
    ]
    table.append(("cpu, full heap", "cpu", overfill))
    for target, number, _ in PROGRAM_CASES if installation.find_nvcc() else ():
        play = functools.partial(signalled_program, target=target, number=number)
        table.append((f"cpu, {number.name}, a program's {target}", "cpu", play))
    for stage in ["llvm", *["nvcc"] * bool(installation.find_nvcc()), "nvrtc"]:
        play = lambda scene, stage=stage: interrupted_compile(scene.pool, stage)  # noqa: E731
        table.append((f"cpu, SIGINT, in {stage}", "cpu", play))
    print(f"slowest error: {max(measure(*row) for row in table):.3f} s")


if __name__ == "__main__":
    main()
