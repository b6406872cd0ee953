"""Python on the PEs."""

# ruff: noqa: F821  the workers define my_pe and n_pes

import importlib.util
import os
import sys
import threading
import time

import numpy as np
import pytest

import nvshmem_lab as nl
from tests.helpers import SHIFT, interrupt_when


def needs(package):
    return pytest.mark.skipif(
        not importlib.util.find_spec(package), reason=f"{package} is not installed"
    )


def where():
    return my_pe, n_pes, os.getpid()


def test_a_function_runs_in_every_worker(pool):
    assert pool.run(where) == [(pe, 4, pid) for pe, pid in enumerate(pool.pids)]
    assert pool.run(lambda a, my_pe, b=0: a * my_pe + b, 10, b=nl.per_pe([1, 2, 3, 4])) == [
        1,
        12,
        23,
        34,
    ]


def test_a_function_may_change_its_arguments(pool):
    rows = nl.per_pe([[0]] * 4)
    assert [pool.run(lambda row: row.__iadd__(1)[0], rows) for _ in range(2)] == [[1] * 4] * 2


def test_arrays_arrive_as_each_pes_own_wherever_they_are_mentioned(pool):
    x, y = pool.scatter(np.arange(24).reshape(8, 3)), pool.full(2, 7.0)
    values = pool.run(
        lambda named: (named["x"], np.asarray(y).sum(), named["x"].shape), {"x": x[1]}
    )
    assert [(a.tolist(), b, c) for a, b, c in values] == [
        ([6 * pe + 3, 6 * pe + 4, 6 * pe + 5], 14, (3,)) for pe in range(4)
    ]


def test_numpy_writes_in_place_on_the_cpu(pool):
    if pool.backend != "cpu":
        pytest.skip("a GPU's arrays are not NumPy's")
    x = pool.zeros(3, "int32")
    pool.run(lambda x: x.fill(my_pe), x[1:])
    assert x.numpy().tolist() == [[0, pe, pe] for pe in range(4)]


@needs("torch")
def test_pytorch_writes_in_place_and_the_next_kernel_sees_it(pool):
    def scale(x):
        import torch

        return str(torch.from_dlpack(x).mul_(my_pe + 1).device.type)

    x, y = pool.full(2, 1.5, "float32"), pool.zeros(2)
    assert pool.run(scale, x) == [{"gpu": "cuda", "cpu": "cpu"}[pool.backend]] * 4
    pool.compile(SHIFT)["shift"][1, 2](y, x, 2)
    assert y.numpy()[:, 0].tolist() == [6, 1.5, 3, 4.5]


def test_nvshmem4py_says_that_it_needs_a_gpu(pool):
    def ask():
        import nvshmem.core

        return nvshmem.core.my_pe()

    pytest.importorskip("nvshmem", reason="nvshmem4py is not installed")
    if pool.backend == "gpu":
        assert pool.run(ask) == [0, 1, 2, 3]
        return
    with pytest.raises(nl.PythonError, match=r"nvshmem\.core needs a GPU, so on a CPU PE"):
        pool.run(ask)


@needs("nvshmem")
def test_nvshmem4py_works_after_a_library_has_looked_for_it(gpu_only, own_backend):
    def ask():
        assert importlib.util.find_spec("nvshmem.core")
        import nvshmem.core as shmem

        size = (buffer := shmem.buffer(8)).size
        shmem.free(buffer)
        return size

    with nl.Pool(2, own_backend) as pool:
        assert pool.run(ask) == [8, 8]


@needs("cupy")
def test_cupy_and_nvshmem4py_take_an_array(pool):
    def put_right(y, x):
        import cupy
        import nvshmem.core as shmem
        from cuda.core import Device

        source, stream = cupy.asarray(x), Device().create_stream()
        source += shmem.my_pe()
        cupy.cuda.runtime.deviceSynchronize()
        shmem.put(cupy.asarray(y), source, (my_pe + 1) % n_pes, stream=stream)

    if pool.backend != "gpu":
        pytest.skip("CuPy needs a GPU")
    x, y = pool.full(2, 10, "int32"), pool.zeros(2, "int32")
    pool.run(put_right, y, x)
    assert y.numpy()[:, 1].tolist() == [13, 10, 11, 12]


@pytest.mark.parametrize(
    "package", [pytest.param(name, marks=needs(name)) for name in ("torch", "cupy")]
)
def test_other_libraries_arrays_go_wherever_numpys_do(pool, package):
    data = importlib.import_module(package).asarray(np.arange(8, dtype="float32"))
    x = pool.scatter(data)
    x.set(data[:2], pe=3)
    assert x.numpy().tolist() == [[0, 1], [2, 3], [4, 5], [0, 1]]
    shift = pool.compile(SHIFT)["shift"][1, 2]
    assert shift(src=nl.per_pe(data.reshape(4, 2)), n=2)["dst"][0].tolist() == [6, 7]
    assert shift(src=data, n=2)["dst"][0].tolist() == [0, 1]


def test_output_is_labelled_and_merged(pool, capsys):
    pool.run(
        lambda: print("even" if my_pe % 2 == 0 else f"odd {my_pe}") or print("!", file=sys.stderr)
    )
    assert capsys.readouterr() == (
        "[PEs 0 and 2] even\n[PE 1] odd 1\n[PE 3] odd 3\n",
        "[PEs 0-3] !\n",
    )


def test_tracebacks_are_labelled_and_merged(pool):
    def fail():
        if my_pe == 3:
            sys.exit("gone")
        return 1 / (my_pe == 0)

    with pytest.raises(nl.PythonError) as caught:
        pool.run(fail)
    first, second = str(caught.value).split("\n\n")
    assert caught.value.pes == [1, 2, 3]
    assert first.startswith("on PEs 1 and 2:\n  File")
    assert first.endswith("return 1 / (my_pe == 0)\nZeroDivisionError: division by zero")
    assert second.endswith("SystemExit: gone")
    assert "nvshmem_lab/" not in first


def test_an_interrupt_stops_python_and_keeps_the_workers(pool, tmp_path):
    def stay_on_pe_2():
        if my_pe == 2:
            time.sleep(0.5)  # for the others to reply
            is_alone.touch()
            time.sleep(20)

    pids, is_alone = pool.pids, tmp_path / "alone"
    with interrupt_when(is_alone.exists), pytest.raises(KeyboardInterrupt) as caught:
        pool.run(stay_on_pe_2)
    assert "still running on PE 2" in str(caught.value)
    assert pool.run(os.getpid) == pids


def test_what_cannot_travel_is_named(pool):
    with pytest.raises(nl.ArgumentError, match=r"cannot be sent.*lock"):
        pool.run(print, threading.Lock())
    with pytest.raises(nl.PythonError, match=r"cannot pickle.*lock"):
        pool.run(lambda: threading.Lock())
    with pytest.raises(nl.ArgumentError, match="takes a function"):
        pool.run("print(1)")


def test_a_team_arrives_as_its_handle(pool):
    assert pool.run(lambda team: team >= 0, pool.team(1, 2)) == [False, True, False, True]
