"""What the kernel would get, held against `struct` where NumPy packs it, and the reverse."""

import contextlib
import functools
import math
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nvshmem_lab as nl
from nvshmem_lab.runtime import values
from nvshmem_lab.runtime.launch.arguments import Binder, by_name

INTEGERS = {
    "int8_t": "b",
    "uint8_t": "B",
    "short": "h",
    "uint16_t": "H",
    "int": "i",
    "unsigned": "I",
    "int64_t": "q",
    "size_t": "Q",
}
FLOATS = {"half": "e", "float": "f", "double": "d"}
TYPES = [*INTEGERS, *FLOATS, "bool", "__nv_bfloat16", "float2", "int3", "Mixed"]
PES = 2


@functools.cache
def kernels():
    source = "#include <cstdint>\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
    source += "struct Mixed { char tag; double weight; short pair[2]; };\n"
    for name in TYPES:
        source += f"__global__ void value_{name}({name} x) {{}}\n"
        source += f"__global__ void array_{name}(const {name}* x) {{}}\n"
    return nl.compile(source).kernels


def binding(kernel, value):
    signature, session = kernels()[kernel], SimpleNamespace(backend=SimpleNamespace(pes=PES))
    return Binder(session).arguments(signature, by_name(signature, [value], {}), threads=1)[0]


def packed(c_type, value, pe=0):
    return binding(f"value_{c_type}", value).argument(pe)


def packed_array(c_type, value):
    return binding(f"array_{c_type}", value).rows[0].tobytes()


def assert_packs_as(pack, c_type, value, layout, *items):
    try:
        expected = struct.pack(layout, *items)
    except (struct.error, OverflowError):
        with pytest.raises(nl.ArgumentError):
            pack(c_type, value)
    else:
        assert pack(c_type, value) == expected


edges = st.builds(
    lambda sign, power, step: sign * 2**power + step,
    st.sampled_from([1, -1]),
    st.sampled_from([0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64, 70]),
    st.integers(-1, 1),
)
integers = edges | st.integers(-200, 200)
floats = st.floats(allow_nan=False) | st.floats(-70_000, 70_000)


@given(st.sampled_from([*INTEGERS.values(), *FLOATS.values(), "?"]), integers | st.floats())
@example("f", 3.4028235677973362e38)  # the last that rounds to a finite float32
@example("f", 3.4028235677973366e38)
@example("f", -0.0)
def test_one_number_is_packed_or_refused_as_numpy_would(code, value):
    def outcome(pack):
        try:
            return pack(value, np.dtype(code), "x")
        except nl.ArgumentError as error:
            return str(error)

    assert outcome(values.number_bytes) == outcome(lambda *same: values.converted(*same).tobytes())


@given(st.sampled_from(list(INTEGERS)), integers | floats)
def test_an_integer_arrives_unchanged_or_is_refused(c_type, value):
    assert_packs_as(packed, c_type, value, INTEGERS[c_type], value)


@given(st.sampled_from(list(INTEGERS)), st.lists(integers, max_size=4))
def test_a_list_arrives_unchanged_or_is_refused(c_type, items):
    assert_packs_as(packed_array, c_type, items, INTEGERS[c_type] * len(items), *items)


@given(st.sampled_from(list(FLOATS)), floats)
def test_a_float_is_rounded_or_refused_as_too_large(c_type, value):
    assert_packs_as(packed, c_type, value, "<" + FLOATS[c_type], value)


@given(st.sampled_from(list(FLOATS)), st.lists(integers, min_size=1, max_size=3))
@example("double", [2**70 + 1])
@example("double", [-1, 2**63 + 1])
def test_whole_numbers_are_never_rounded(c_type, items):
    with contextlib.suppress(nl.ArgumentError):
        data = packed_array(c_type, items)
        assert list(struct.unpack(FLOATS[c_type] * len(items), data)) == items


@given(integers, floats, st.lists(integers, min_size=1, max_size=3))
def test_a_tuple_is_laid_out_as_its_struct(tag, weight, pair):
    value = (tag, weight, *pair)
    assert_packs_as(packed, "Mixed", value, "<b7xd2h4x", tag, weight, *pair)


@given(st.lists(st.integers(-(2**31), 2**31 - 1), min_size=PES, max_size=PES))
def test_each_pe_gets_its_own_value(items):
    each = [packed("int", nl.per_pe(items), pe) for pe in range(PES)]
    assert each == [struct.pack("i", item) for item in items]


oddities = [None, "1", b"1", 1j, 1e300j, math.nan, 10**400, True, {}, {1}, range(2), len]
oddities += [np.float16(1), np.uint64(2**63), np.zeros(2), np.zeros((0, 2)), np.array("a")]
oddities += [np.zeros((), "i1,f8"), np.datetime64(1, "s"), np.timedelta64(1), np.void(b"12")]
anything = st.recursive(
    st.integers(0, len(oddities) - 1).map(oddities.__getitem__) | integers | floats,
    lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple),
    max_leaves=5,
)


@pytest.mark.filterwarnings("error")
@given(anything)
def test_anything_is_packed_to_the_right_size_or_refused(value):
    for c_type in TYPES:
        (parameter,) = kernels()[f"value_{c_type}"].parameters
        with contextlib.suppress(nl.ArgumentError):
            assert len(packed(c_type, value)) == parameter.size
        with contextlib.suppress(nl.ArgumentError):
            binding(f"array_{c_type}", value)


@pytest.mark.parametrize("c_type", ["int", "double", "Mixed"])
def test_a_number_too_long_to_print_is_refused(c_type):
    with pytest.raises(nl.ArgumentError):
        packed(c_type, 10**5000)
