import contextlib
import logging
import os
import re
import signal
import sys
import threading
import time

import ipywidgets
import psutil
import pytest

from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.programs.process import mpi
from nvshmem_lab.workers.cluster.engines import CONTROLLER_FLAGS

needs_nvcc = pytest.mark.skipif(not installation.find_nvcc(), reason="nvcc is not installed")
COMPILERS = ["nvrtc", pytest.param("nvcc", marks=needs_nvcc)]
NBVAL = [sys.executable, "-m", "pytest", "-q", "-p", "tests.kernel_sockets"]
NBVAL += ["--nbval", "--nbval-current-env"]
OPEN_MPI_SETTINGS = mpi._SETTINGS
QUICK_CLUSTER = {"controller_args": CONTROLLER_FLAGS, "delay": 0, "log_level": logging.ERROR}

WHO_AM_I = """\
#include <nvshmem.h>

__global__ void who_am_i(int* my_pe, int* n_pes) {
    *my_pe = nvshmem_my_pe();
    *n_pes = nvshmem_n_pes();
}
"""

SHIFT = """\
#include <nvshmem.h>

__global__ void shift(float* dst, const float* src, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) nvshmem_float_p(dst + i, src[i], (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}
"""

# It stops by itself, so that a failing test cannot leave a GPU busy.
SPIN = """\
#include <nvshmem.h>

__global__ void spin(int* out, int who) {
    out[0] = 7;
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (nvshmem_my_pe() == who && now - start < 20000000000ull);
}
"""


def lines_named(source, *names):
    """The numbers of a file's lines that end in a comment of one of these words."""
    lines = enumerate(source.read_text().splitlines(), start=1)
    return [number for number, line in lines if line.rpartition("  // ")[2] in names]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def devices_of(pool):
    return {(each.host, each.name) for each in pool._devices()}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


@contextlib.contextmanager
def signal_after(seconds, number=signal.SIGINT, pid=None):
    timer = threading.Timer(seconds, os.kill, (pid or os.getpid(), number))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextlib.contextmanager
def call_when(condition, function, seconds=30):
    """Call the function from another thread once the condition holds, if the block still runs."""
    has_ended = threading.Event()

    def wait_and_call():
        wait_until(lambda: has_ended.is_set() or condition(), seconds)
        if not has_ended.is_set():  # a late interrupt would end the whole test run
            function()

    thread = threading.Thread(target=wait_and_call)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def interrupt_when(condition):
    return call_when(condition, interrupt, seconds=120)


def widgets_in(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets_in(child)


def html_in(widget):
    return "".join(each.value for each in widgets_in(widget) if isinstance(each, ipywidgets.HTML))


def cells_in(html):
    """The texts of a table's data cells."""
    return re.findall(r"<td[^>]*>([^<]*)</td>", html)


def shared_memory_files():
    """Not MPICH's, which a test that runs at the same time may hold. They have their own test."""
    return {name for name in os.listdir("/dev/shm") if not name.startswith("mpich_")}


def assert_no_new_shared_memory(before):
    """A test that runs at the same time may have a file there for a moment."""
    wait_until(lambda: shared_memory_files() <= before, seconds=5)
