"""Arrays go wherever a kernel takes their address."""

import numpy as np
import pytest

import nvshmem_lab as nl

SOURCE = """
struct View { int* p; int n; };
struct Views { View views[2]; const float* scale; };
struct Node { Node* next; int value; };
__global__ void in_struct(View v) { v.p[0] = v.n; }
__global__ void deep(Views all) { all.views[1].p[0] = all.views[0].p[1] * *all.scale; }
__global__ void in_structs(const View* views) { views[1].p[0] = views[0].n; }
__global__ void linked(Node first, int* out) { *out = first.next->next->value; }
__global__ void in_table(int** rows) { rows[1][1] = rows[0][0] + 2; }
__global__ void untyped_table(void* const* rows) { *(int*)rows[1] = rows[0] == nullptr; }
__global__ void by_reference(int& n) { n += 10; }
__global__ void by_const_reference(const View& v, const int& n) { v.p[0] = v.n + n; }
__global__ void on_peer(int* there, int value) { there[2] = value; }
__global__ void wide(long long* data) {}
__global__ void real(float* data) {}
__global__ void count(int* n) { atomicAdd(n, 1); }
__global__ void numbered(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
"""


@pytest.fixture
def module(pool):
    return pool.compile(SOURCE)


@pytest.fixture(params=[False, True], ids=["plain", "checked"])
def launch(request, module):
    return lambda name: module[name][1, 1].options(check=request.param)


@pytest.fixture
def x(pool):
    return pool.array(np.int32([1, 2, 3]))


def test_an_array_in_a_struct_is_its_address(launch, x):
    result = launch("in_struct")((x[1:], 7))
    assert x.numpy().tolist() == [[1, 7, 3]] * 4
    assert result["v.p"].numpy().tolist() == [[7, 3]] * 4


def test_arrays_are_found_at_any_depth_and_numpys_are_copied(launch, x):
    launch("deep")(([(np.int32([0, 6]), 0), (x, 0)], nl.per_pe([[1], [2], [3], [4]])))
    assert x.numpy()[:, 0].tolist() == [6, 12, 18, 24]


def test_a_list_of_structs_may_point_to_arrays(launch, x):
    launch("in_structs")([(None, 9), (x, 0)])
    assert x.pe(2).tolist() == [9, 2, 3]


def test_a_struct_may_point_to_its_like(launch):
    assert launch("linked")((((None, 3), 2), 1))["out"].ravel().tolist() == [3] * 4


def test_a_list_of_arrays_is_a_table(launch, x):
    assert launch("in_table")([[5], x])["rows[1]"] is x
    assert x.pe(0).tolist() == [1, 7, 3]
    launch("untyped_table")([None, x[2:]])
    assert x.pe(3).tolist() == [1, 7, 1]


def test_a_table_of_peer_pointers_is_one_too(pool_of):
    pool = pool_of(4)
    x = pool.zeros(4, "int32")
    source = "__global__ void k(int** all, int pe) { all[(pe + 1) % 4][pe] = 1; }"
    pool.compile(source)["k"][1, 1](x.peer_pointers(), nl.per_pe(range(4)))
    assert x.numpy().tolist() == np.roll(np.eye(4), 1, axis=0).tolist()


def test_a_reference_takes_an_arrays_first_element_or_a_value(launch, x):
    launch("by_reference")(x[1:])
    assert x.pe(1).tolist() == [1, 12, 3]
    assert launch("by_reference")(5)["n"].tolist() == [[15]] * 4
    assert launch("by_reference")()["n"].tolist() == [[10]] * 4
    launch("by_const_reference")((x, 4), nl.per_pe([1, 2, 3, 4]))
    assert x.numpy()[:, 0].tolist() == [5, 6, 7, 8]


def test_a_peers_array_is_its_address_there(launch, x):
    launch("on_peer")(x.peer(nl.per_pe([1, 2, 3, 0])), nl.per_pe([30, 31, 32, 33]))
    assert x.numpy()[:, 2].tolist() == [33, 30, 31, 32]
    launch("in_struct")((x[1:].peer(nl.per_pe([3, 2, 1, 0])), nl.per_pe([5, 6, 7, 8])))
    assert x.numpy()[:, 1].tolist() == [8, 7, 6, 5]


def test_all_pes_may_share_one_peer(module, pool):
    n = pool.zeros(1, "int32")
    module["count"][1, 8](n.peer(2))
    assert n.numpy().ravel().tolist() == [0, 0, 32, 0]


def test_each_pe_may_have_its_own_grid_and_block(module, pool):
    n = pool.zeros(1, "int32")
    module["count"][nl.per_pe([2, 3, 1, 5]), 1].options(check=True)(n)
    module["count"][nl.per_pe([(1, 2), (2, 2), (1, 1), (1, 1)]), nl.per_pe([10, 10, 20, 30])](n)
    assert n.numpy().ravel().tolist() == [22, 43, 21, 35]
    result = module["numbered"].launch(grid=nl.per_pe([1, 2, 3, 1]))
    assert result["out"].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 0]]
    with pytest.raises(nl.ArgumentError, match="grid has rows for 2 PEs, and the pool has 4"):
        module["count"][nl.per_pe([2, 3]), 1](n)


@pytest.mark.parametrize(
    ("kernel", "value", "message"),
    [
        ("in_struct", lambda x: (np.zeros(1), 1), r"v\.p in .* needs int32, not float64"),
        ("in_struct", lambda x: (x, x), r"v\.n in .* is not a pointer"),
        ("in_table", lambda x: x, "needs a table of addresses, not int32 data"),
        ("in_table", lambda x: [x, np.float32([1])], r"rows\[1\] in .* needs int32"),
        ("by_reference", lambda x: None, "cannot be None"),
        ("by_reference", lambda x: x[:0], "this has none"),
        ("wide", lambda x: [x, x], "got a list of arrays"),
        ("wide", lambda x: x.peer_pointers(), "got a table of addresses"),
        ("real", lambda x: np.complex64([1j]), "declare cuComplex"),
        ("real", lambda x: [1j], "not a real number"),
        ("count", lambda x: np.float32([0.5]), "change the declaration"),
        ("count", lambda x: np.int64([2**40]), "refuses what does not fit"),
        ("count", lambda x: x.peer(4), "the PEs are 0 to 3, not 4"),
    ],
)
def test_a_refusal_gives_the_reason_and_no_advice_that_loses_data(
    module, x, kernel, value, message
):
    with pytest.raises(nl.ArgumentError, match=message) as refusal:
        module[kernel][1, 1](value(x))
    assert "astype" not in str(refusal.value)


def test_astype_is_advised_where_it_keeps_every_value(module):
    with pytest.raises(nl.ArgumentError, match=r"\.astype\('int64'\)"):
        module["wide"][1, 1](np.int32([1]))


@pytest.mark.parametrize(
    ("header", "c_type", "square", "dtype"),
    [
        ("cuComplex.h", "cuFloatComplex", "cuCmulf(v, by)", np.complex64),
        ("cuComplex.h", "cuDoubleComplex", "cuCmul(v, by)", np.complex128),
        ("cuda/std/complex", "cuda::std::complex<float>", "v * by", np.complex64),
        ("thrust/complex.h", "thrust::complex<double>", "v * by", np.complex128),
    ],
)
def test_complex_numbers_arrive(pool, header, c_type, square, dtype):
    body = f"auto v = z[threadIdx.x]; z[threadIdx.x] = {square};"
    source = f"#include <{header}>\n__global__ void k({c_type}* z, {c_type} by) {{ {body} }}"
    kernel, z = pool.compile(source)["k"][1, 2], np.array([1 + 2j, 3 - 1j], dtype)
    for data in (z, z.tolist(), pool.array(z)):
        assert np.asarray(kernel(data, 2 - 1j)["z"]).tolist() == [(z * (2 - 1j)).tolist()] * 4
    other = np.complex64 if dtype is np.complex128 else np.complex128
    with pytest.raises(nl.ArgumentError, match=f"not {np.dtype(other)}"):
        kernel(z.astype(other), 1j)
