"""A source has one set of variables, whichever build runs, and Python can reach it."""

import numpy as np
import pytest

import nvshmem_lab as nl
from tests.helpers import COMPILERS

SOURCE = """
struct Config { char tag; double scale; int* out; };
__device__ int g = 3;
__device__ int* to_g;
__device__ int* block;
static __device__ int quiet[2][2];
namespace ops { __device__ Config config; }
__constant__ float taps[4];
__device__ const int fixed = 4;
template <class T> __device__ int* nearby = &g;
__device__ int next() { static int calls; return ++calls; }
__global__ void set() { g = 7; to_g = &g; quiet[1][0] = 5; }
__global__ void allocate(int value) { block = (int*)malloc(4); *block = value; }
__global__ void follow(int* x) { *x = *block; }
__global__ void release() { free(block); }
__global__ void filter(float* x) { x[threadIdx.x] = taps[threadIdx.x]; }
__global__ void configured() { *ops::config.out = ops::config.tag * ops::config.scale; }
template <class T> __global__ void get(T* x) { *to_g += 1; *x = g + 100 * quiet[1][0]; }
template <class T> __global__ void tap(T* x) { *x = taps[3] + *nearby<T>; }
template <class T> __global__ void count(T* x) { *x = next(); }
"""


@pytest.fixture
def module(pool):
    return pool.compile(SOURCE)


def first(result):
    return result["x"][:, 0].tolist()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_instances_share_the_variables_and_their_addresses(pool, compiler):
    module = pool.compile(SOURCE, compiler=compiler)
    module["set"][1, 1]()
    assert first(module["get<int>"][1, 1]()) == [508] * 4
    assert first(module["get<float>"][1, 1]()) == [509] * 4
    assert module.variables["g"].numpy().tolist() == [9] * 4
    assert [first(module[f"count<{t}>"][1, 1]())[0] for t in ("int", "long", "int")] == [1, 2, 3]


def test_a_constant_reaches_the_instances_that_there_are_and_will_be(module):
    module["set"][1, 1]()
    module.variables["taps"].set([1, 2, 3, 4])
    assert first(module["tap<int>"][1, 1]()) == [11] * 4
    module.variables["taps"].set(np.float32([0, 0, 0, 10]), pe=2)
    assert first(module["tap<int>"][1, 1]()) == [11, 11, 17, 11]
    assert module["filter"][1, 4].options(check=True)()["x"][1].tolist() == [1, 2, 3, 4]


def test_the_traced_and_the_timed_build_share_them(pool):
    source = """#include <nvshmem.h>
        __device__ int calls;
        __constant__ int step;
        __global__ void k(int* x) { calls += step; nvshmem_int_p(x, calls, nvshmem_my_pe()); }"""
    module = pool.compile(source)
    module.variables["step"].set(2)
    launch = module["k"][1, 1]
    launch()
    launch.options(trace=True)()
    launch.options(warmup=1, repeats=2).time()
    assert first(launch()) == [12] * 4


def test_a_check_sees_what_an_earlier_one_allocated(module):
    module["allocate"][1, 1].options(check=True)(nl.per_pe([5, 6, 7, 8]))
    assert first(module["follow"][1, 1].options(check=True)()) == [5, 6, 7, 8]
    assert first(module["follow"][1, 1]()) == [5, 6, 7, 8]


def test_a_check_sees_an_unchecked_allocation_or_says_that_it_cannot(pool, module):
    module["allocate"][1, 1](nl.per_pe([5, 6, 7, 8]))
    follow = module["follow"][1, 1].options(check=True)
    if pool.backend == "gpu":
        with pytest.raises(nl.Unsupported, match="block holds an address"):
            follow()
        return
    assert first(follow()) == [5, 6, 7, 8]
    module["release"][1, 1].options(check=True)()
    with pytest.raises(nl.KernelFault, match="out-of-bounds"):
        module["follow"][1, 1]()


def test_variables_have_their_declared_types(module):
    variables = module.variables
    assert (variables["quiet"].shape, variables["quiet"].dtype) == ((2, 2), np.int32)
    variables["quiet"].set(nl.per_pe(np.arange(16, dtype=np.int32).reshape(4, 2, 2)))
    assert variables["quiet"].numpy()[3].tolist() == [[12, 13], [14, 15]]
    assert variables["fixed"].numpy().tolist() == [4] * 4
    assert {"g", "taps", "ops::config"} <= set(variables)


def test_a_variable_may_point_to_an_array(pool, module):
    out = pool.zeros(1, "int32")
    module.variables["config"].set((4, nl.per_pe([1.0, 2.0, 3.0, 4.0]), out))
    module["configured"][1, 1].options(check=True)()
    assert out.numpy().ravel().tolist() == [4, 8, 12, 16]


def test_two_modules_of_one_source_have_a_set_each(pool, module):
    other = pool.load(module.program)
    module.variables["g"].set(1)
    assert other.variables["g"].numpy().tolist() == [3] * 4


def test_new_workers_get_what_python_has_set(own_backend):
    with nl.Pool(2, own_backend) as pool:
        module = pool.compile(SOURCE)
        module.variables["taps"].set([1, 2, 3, 4])
        pool.restart()
        assert module["filter"][1, 4]()["x"].tolist() == [[1, 2, 3, 4]] * 2


def test_a_binarys_variables_are_bytes(pool, tmp_path):
    (tmp_path / "k.ptx").write_text(nl.compile(SOURCE).ptx)
    module = pool.compile(tmp_path / "k.ptx")
    module.variables["taps"].set(np.float32([1, 2, 3, 4]))
    assert module["filter"][1, 4](np.zeros(4, np.float32))["arg0"][0].tolist() == [1, 2, 3, 4]
    assert module.variables["g"].numpy()[0].tolist() == [3, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tapz", 0, "Did you mean taps"),
        ("taps", [1, 2, 3], "needs 4 values"),
        ("taps", np.zeros(4), "needs float32, not float64"),
        ("taps", np.zeros(5, "f4"), r"has shape \(4,\)"),
        ("g", 0.5, "not an integer"),
        ("fixed", 5, "is const"),
        ("to_g", np.int32([1]), "needs a symmetric array"),
    ],
)
def test_a_wrong_value_is_refused(module, name, value, message):
    with pytest.raises(nl.ArgumentError, match=message):
        module.variables[name].set(value)
