"""However a launch ends, the pool works afterwards, and no process is left behind."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import nvshmem_lab as nl
from tests.helpers import (
    SPIN,
    WHO_AM_I,
    assert_no_new_shared_memory,
    is_running,
    shared_memory_files,
    signal_after,
    wait_until,
)


def assert_works(pool):
    result = pool.compile(WHO_AM_I)["who_am_i"][1, 1]()
    assert result["my_pe"].ravel().tolist() == list(range(pool.pes))


def test_a_timeout_names_who_was_running_and_keeps_the_arrays(pool_of):
    pool = pool_of(2)
    spin, x = pool.compile(SPIN)["spin"], pool.array([1, 2], "int32")
    with pytest.raises(nl.LaunchTimeout, match="PE 0 has finished") as caught:
        spin[1, 1].options(timeout=0.5)(x, who=1)
    assert caught.value.pes == [1]
    assert x.numpy().tolist() == [[7, 2]] * 2
    assert spin[1, 1](who=-1)["out"].tolist() == [[7]] * 2


def test_an_interrupt_ends_the_launch(pool_of):
    pool = pool_of(2)
    spin = pool.compile(SPIN)["spin"]
    with signal_after(0.5), pytest.raises(KeyboardInterrupt, match="PE 0 was still running"):
        spin[1, 1](who=0)
    assert_works(pool)


def test_restart_loses_arrays_and_reloads_modules(pool_of):
    pool = pool_of(2)
    kernel, x, before = pool.compile(WHO_AM_I)["who_am_i"], pool.zeros(1), pool.pids
    pool.restart()
    assert kernel[1, 1]()["n_pes"].tolist() == [[2]] * 2
    assert not any(map(is_running, before))
    with pytest.raises(nl.ArrayLost, match="restarted"):
        x.numpy()


def test_a_worker_killed_in_a_launch_is_named(own_backend):
    with nl.Pool(2, own_backend, mps=False) as pool:
        spin = pool.compile(SPIN)["spin"]
        with signal_after(0.5, signal.SIGKILL, pool.pids[1]), pytest.raises(nl.PoolError) as caught:
            spin[1, 1](who=1)
        assert (caught.value.pe, caught.value.signal) == (1, "SIGKILL")
        assert_works(pool)


@pytest.mark.parametrize(
    ("statement", "kinds"),
    [
        ("assert(nvshmem_my_pe() == 0);", ["assert"]),
        ("if (nvshmem_my_pe()) x[1ll << 38] = 1;", ["device-error", "out-of-bounds"]),
    ],
)
def test_a_fault_names_its_pe(own_backend, statement, kinds):
    source = f"#include <nvshmem.h>\n__global__ void k(int* x) {{\n{statement}\n}}"
    with nl.Pool(2, own_backend, mps=False) as pool:
        with pytest.raises(nl.KernelFault) as caught:
            pool.compile(source)["k"][1, 1]()
        assert caught.value.kind in kinds
        assert caught.value.pes == [1]
        assert caught.value.lines == [3] or caught.value.kind == "device-error"
        assert_works(pool)


@pytest.mark.parametrize("mps", [True, False])
def test_closing_leaves_nothing_behind(own_backend, mps):
    before = set(psutil.Process().children(recursive=True))
    files = shared_memory_files()
    with nl.Pool(2, own_backend, mps=mps) as pool:
        x = pool.zeros(1)
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 2
    wait_until(lambda: not any(is_running(process.pid) for process in started))
    assert_no_new_shared_memory(files)
    with pytest.raises(nl.ArrayLost, match="closed"):
        x.numpy()
    with pytest.raises(nl.PoolError, match="closed"):
        pool.zeros(1)


def test_no_process_outlives_a_killed_notebook(own_backend):
    script = f"""
import nvshmem_lab as nl
spin = nl.Pool(2, {own_backend!r}).compile({SPIN!r})["spin"]
spin[1, 1](who=-1)
print("launching", flush=True)
spin[1, 1](who=0)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as notebook:
        assert notebook.stdout.readline() == b"launching\n"
        family = psutil.Process(notebook.pid).children(recursive=True)
        with pytest.raises(subprocess.TimeoutExpired):
            notebook.wait(0.5)
        os.kill(notebook.pid, signal.SIGKILL)
    assert len(family) >= 2
    wait_until(lambda: not any(is_running(process.pid) for process in family), seconds=15)
