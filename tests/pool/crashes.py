"""Makes something happen to a pool at an exact point. The tests and a benchmark share it."""

import contextlib
import functools
import os
import signal
import time
from typing import NamedTuple

import numpy as np
import psutil

import nvshmem_lab as nl
from nvshmem_lab.backends.cpu.host.backend import CpuBackend
from nvshmem_lab.backends.gpu.host.backend import GpuBackend
from tests.helpers import call_when, interrupt
from tests.pool.gate import VICTIM, GatedDevice
from tests.pool.scripted import ScriptedBackend

SOURCE = """\
#include <nvshmem.h>
extern "C" __global__ void mark(char* out) { *out = nvshmem_my_pe(); }
extern "C" __global__ void spin(volatile int* out) {
    for (long long end = clock64() + 30000000000; clock64() < end;) ++*out;
}
"""
PROGRAM = """\
#include <nvshmem.h>
#include <unistd.h>
int main(int, char** arguments) {
    nvshmem_init();
    if (nvshmem_my_pe() == atoi(arguments[1])) {
        FILE* file = fopen(arguments[2], "w");
        fprintf(file, "%d", getpid());
        fclose(file);
        sleep(25);
    }
    nvshmem_finalize();
}
"""

# The CPU's memory outlives its workers. The scripted backend's dies with them, as a GPU's does.
# A client of MPS must not be killed in mid-kernel, so the GPU's PEs do without.
BACKENDS = {
    "cpu": CpuBackend,
    "scripted": ScriptedBackend,
    "gpu": functools.partial(GpuBackend.local, use_mps=False),
}
SIGNALS = [signal.SIGKILL, signal.SIGSEGV, signal.SIGINT]

# For each point: the call in which the worker is caught, and what leads there.
POINTS = {
    "starting": ("join", lambda pool, module, x: (pool.restart(), pool.zeros(1))),
    "allocating": ("grow", lambda pool, module, x: pool.empty(40 << 20, "uint8")),
    "uploading": ("write", lambda pool, module, x: x.set(np.arange(x.size, dtype=x.dtype))),
    "downloading": ("read", lambda pool, module, x: x.numpy()),
    "launching": ("run", lambda pool, module, x: module["mark"][1, 1]()),
    "running": ("kernel", lambda pool, module, x: module["spin"][1, 1]()),
}
CASES = [
    (backend, point, number)
    for backend in BACKENDS
    for point in ["idle", *POINTS]
    for number in SIGNALS
    if (backend, point) != ("scripted", "running")  # it runs no CUDA
]
PROGRAM_CASES = [
    ("process", signal.SIGKILL, nl.ProgramError),
    ("process", signal.SIGSEGV, nl.ProgramError),
    ("process", signal.SIGINT, KeyboardInterrupt),
    ("worker", signal.SIGKILL, nl.PoolError),
]


class Outcome(NamedTuple):
    error: BaseException | None
    seconds: float


class Scene:
    """A working pool of two PEs, with a module and an array."""

    def __init__(self, backend, folder):
        self.folder = folder
        self.pool = nl.Pool(backend=_gated(BACKENDS[backend](2), folder))
        self.module = self.pool.compile(SOURCE)
        self.x = self.pool.array(np.arange(100_000, dtype=np.int32))

    def marks(self):
        return self.module["mark"][1, 1]()["out"].ravel().tolist()

    def play(self, point, number):
        """An interrupt goes to this process, and any other signal to a worker."""
        if point == "idle":
            pid = self.pool.pids[VICTIM]
            notice = functools.partial(time.sleep, 30) if number == signal.SIGINT else self.marks
            return outcome_of(lambda: (_send(number, pid), notice()), [time.monotonic()])
        call, action = POINTS[point]
        reached = self.folder / "reached"
        (self.folder / call).touch()
        try:
            return signalled(
                lambda: action(self.pool, self.module, self.x),
                reached.exists,
                lambda: _send(number, int(reached.read_text())),
            )
        finally:
            reached.unlink(missing_ok=True)  # lets a worker that is still there go on


def signalled_program(scene, target, number):
    """Signal a whole program once it runs: its "process" of one PE, or that PE's "worker"."""
    reached = scene.folder / "program"

    def send():
        process = psutil.Process(int(reached.read_text()))
        _send(number, process.ppid() if target == "worker" else process.pid)

    return signalled(
        lambda: scene.pool.run_program(PROGRAM, args=[VICTIM, reached], timeout=25),
        lambda: reached.exists() and reached.read_text(),
        send,
    )


def signalled(action, is_time, send):
    """Run the action, and call `send` from another thread once `is_time()`."""
    sent = []

    def note_and_send():
        sent.append(time.monotonic())
        send()

    with call_when(is_time, note_and_send):
        return outcome_of(action, sent)


def outcome_of(action, began):
    try:
        action()
    except (nl.LabError, KeyboardInterrupt) as error:
        return Outcome(error, time.monotonic() - began[0])
    return Outcome(None, 0.0)


def _send(number, worker):
    if number == signal.SIGINT:
        interrupt()
        return
    os.kill(worker, number)
    with contextlib.suppress(ChildProcessError):  # the pool may have reaped it already
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)


def _gated(backend, folder):
    begin = backend.begin

    def gated_begin():
        spec = begin()
        return spec._replace(make_device=functools.partial(GatedDevice, spec.make_device, folder))

    backend.begin = gated_begin
    return backend


def slow_source(stage):
    """A short source that one stage is slow to compile. It is new to the cache each time."""
    salt = time.time_ns() % 2**31
    if stage == "llvm":
        step, turns = "if (x[i] > 0) x[i + 1] = x[x[i]] + x[i + 2];", 300
    else:
        step, turns = "x[i] = __float_as_int(sinf(x[i + 1]) + powf(x[i], x[i + 2]));", 120
    return f"""__global__ void k(int* x) {{
    #pragma unroll
    for (int i = 0; i < {turns}; ++i) {{ {step} }}
    x[0] = {salt};
}}"""


def interrupted_compile(pool, stage):
    """Interrupt `pool.compile` once it is inside "nvrtc", "nvcc" or "llvm"."""
    from nvshmem_lab.backends.cpu import machine
    from nvshmem_lab.compiler.frontend import translation

    home, entered = machine if stage == "llvm" else translation, []
    run_step = home.run_step
    # The others take seconds, and nvcc's process must start first. LLVM may take only 0.25 s.
    delay = 0.02 if stage == "llvm" else 0.3

    def noting(*arguments, **keywords):
        entered.append(time.monotonic())
        return run_step(*arguments, **keywords)

    home.run_step = noting
    try:
        return signalled(
            lambda: pool.compile(
                slow_source(stage), compiler="nvcc" if stage == "nvcc" else "nvrtc"
            ),
            lambda: entered and time.monotonic() > entered[0] + delay,
            interrupt,
        )
    finally:
        home.run_step = run_step
