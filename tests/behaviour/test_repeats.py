"""A launch that is repeated may use its step again, and nothing but its speed may show that."""

import gc
import weakref

import numpy as np
import pytest

import nvshmem_lab as nl

SOURCE = """
__global__ void add(float* x, const float* y, float by) { x[threadIdx.x] += y[0] + by; }
__global__ void store(float* x, const float* y, float by) { x[threadIdx.x] = by; }
"""


@pytest.fixture
def module(pool):
    return pool.compile(SOURCE)


@pytest.fixture
def without_collector():
    gc.disable()
    yield
    gc.enable()


def test_each_repeat_runs_and_keeps_its_own_table(pool, module):
    x, y = pool.zeros(1), pool.full(1, 1, "float32")
    first, second = (module["add"][1, 1](x, y, 2.0) for _ in range(2))
    assert [repr(each).split()[-2] for each in (first, second)] == ["3", "6"]
    assert second["x"] is x


def test_whatever_differs_makes_another_launch(pool, module):
    x, y, add = pool.zeros(2), pool.full(2, 1, "float32"), module["add"]
    add[1, 1](x, y, 2.0)
    add[1, 2](x, y, 2.0)
    assert x.pe(0).tolist() == [6, 3]
    add[1, 1](y, x, 2.0)
    assert y.pe(0).tolist() == [9, 1]
    add[1, 1](x=x, y=y, by=2.0)
    add[1, 1](y=x, x=y, by=2.0)
    assert (x.pe(0)[0], y.pe(0)[0]) == (17, 28)
    module["store"][1, 1](x, y, 2.0)
    assert x.pe(0)[0] == 2


def test_numbers_that_come_and_go_are_not_taken_for_each_other(pool, module):
    x = pool.zeros(1)
    for text in ["0.0", "-0.0", *map(str, range(40))]:
        module["store"][1, 1](x, x, float(text))
        assert x.pe(0).tobytes() == np.float32(text).tobytes()


def test_a_block_for_each_pe_is_read_each_time(pool, module):
    x, y = pool.zeros(2), pool.zeros(1)
    for threads in (1, 2):
        module["add"][1, nl.per_pe([threads] * pool.pes)](x, y, 1.0)
    assert x.pe(0).tolist() == [2, 1]


@pytest.mark.parametrize("kind", [list, np.float32])
def test_data_that_was_changed_in_place_is_sent_again(pool, module, kind):
    x, y = pool.zeros(1), kind([1])
    for y[0] in (1, 10):
        module["add"][1, 1](x, y, 0.0)
    assert x.pe(0)[0] == 11


def test_a_freed_array_is_refused(pool, module):
    x, y = pool.zeros(1), pool.zeros(1)
    module["add"][1, 1](x, y, 0.0)
    y.free()
    with pytest.raises(nl.ArrayLost, match="freed"):
        module["add"][1, 1](x, y, 0.0)


@pytest.mark.usefixtures("without_collector")
def test_no_array_and_no_build_is_kept_alive(pool):
    module, x, y = pool.compile(SOURCE), pool.zeros(1), pool.zeros(1)
    module["add"][1, 1](x, y, 0.0)
    memory = weakref.ref(y._array.memory)
    del y
    assert memory() is None
    module["add"][1, 1](x, x, 0.0)
    builds = weakref.ref(module._builds)
    del module
    assert builds() is None
