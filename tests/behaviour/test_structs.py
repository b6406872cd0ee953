"""Structs of random layout. Python packs each, and a kernel reads every field back."""

import random
from typing import NamedTuple

import numpy as np
import pytest

import nvshmem_lab as nl
from tests.helpers import COMPILERS

INTEGERS = {
    "signed char": (8, True),
    "unsigned char": (8, False),
    "short": (16, True),
    "unsigned short": (16, False),
    "int": (32, True),
    "unsigned": (32, False),
    "long long": (64, True),
}
STRUCTS = 12


class Field(NamedTuple):
    """`reads` has a C++ expression and its value for each number, relative to the field."""

    declaration: str
    value: object
    reads: list


def integer(rng, bits, is_signed):
    low = -(1 << bits - 1) if is_signed else 0
    return rng.choice([low, low + (1 << bits) - 1, rng.randrange(low, low + (1 << bits))])


def random_field(rng, name, depth, definitions, arrays):
    kinds = ["integer", "float", "bits", "bits", "aligned", "array", "union", "pointer", "enum"]
    kind = rng.choice(kinds + ["struct", "structs"] * depth)
    c_type = rng.choice(list(INTEGERS))
    bits, is_signed = INTEGERS[c_type]
    value = integer(rng, bits, is_signed)
    if kind == "float":
        c_type, value = rng.choice(["float", "double"]), float(rng.randrange(-999, 999))
    elif kind == "enum":
        definitions.append(f"enum class E{len(definitions)} : {c_type} {{ first }};")
        c_type = f"E{len(definitions) - 1}"
    elif kind == "aligned":
        c_type = f"alignas({rng.choice([8, 16, 32])}) {c_type}"
    elif kind == "bits":
        width = rng.choice([1, bits, rng.randint(1, bits)])
        value, gap = (
            integer(rng, width, is_signed),
            rng.choice(["", "", "int : 0;", "short : 3;", "char : 8;"]),
        )
        return Field(f"{gap} {c_type} {name} : {width};", value, [(name, value)])
    elif kind == "array":
        items = [integer(rng, bits, is_signed) for _ in range(rng.randint(1, 4))]
        reads = [(f"{name}[{n}]", item) for n, item in enumerate(items)]
        return Field(f"{c_type} {name}[{len(items)}];", items, reads)
    elif kind == "union":
        other = rng.choice(list(INTEGERS))
        return Field(f"union {{ {c_type} {name}; {other} {name}_too; }};", value, [(name, value)])
    elif kind == "pointer":
        index = rng.randrange(len(arrays))
        return Field(f"const int* {name};", arrays[index:], [(f"{name}[0]", 100 + index)])
    elif kind in ("struct", "structs"):
        inner = random_struct(rng, depth - 1, definitions, arrays)
        if kind == "struct":
            reads = [(f"{name}.{path}", value) for path, value in inner.reads]
            return Field(f"{inner.declaration} {name};", inner.value, reads)
        reads = [(f"{name}[{n}].{path}", value) for n in (0, 1) for path, value in inner.reads]
        return Field(f"{inner.declaration} {name}[2];", [inner.value] * 2, reads)
    return Field(f"{c_type} {name};", value, [(name, value)])


def random_struct(rng, depth, definitions, arrays):
    """Its `declaration` is its name."""
    fields = [
        random_field(rng, f"m{n}", depth, definitions, arrays) for n in range(rng.randint(1, 6))
    ]
    name, members = f"S{len(definitions)}", " ".join(field.declaration for field in fields)
    is_packed = rng.random() < 0.3 and "alignas" not in members
    attribute = "__attribute__((packed))" if is_packed else ""
    definitions.append(f"struct {attribute} {name} {{ {members} }};")
    reads = [read for field in fields for read in field.reads]
    return Field(name, tuple(field.value for field in fields), reads)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("seed", range(2))
def test_every_field_of_a_random_struct_arrives(pool, seed, compiler):
    rng, definitions = random.Random(f"{seed} {compiler}"), []
    arrays = pool.array(np.arange(100, 108, dtype=np.int32))
    structs = [random_struct(rng, 2, definitions, arrays) for _ in range(STRUCTS)]
    for n, struct in enumerate(structs):
        body = " ".join(f"*out++ = (long long)s.{path};" for path, _ in struct.reads)
        name = struct.declaration
        definitions.append(f"__global__ void by_value{n}({name} s, long long* out) {{ {body} }}")
        definitions.append(
            f"__global__ void listed{n}(const {name}* all, long long* out) {{ const auto& s = all[1]; {body} }}"
        )
    module = pool.compile("\n".join(definitions), compiler=compiler)
    for n, struct in enumerate(structs):
        wanted = [int(value) for _, value in struct.reads]
        for kernel, given in [(f"by_value{n}", struct.value), (f"listed{n}", [struct.value] * 2)]:
            out = module[kernel][1, 1](given, np.zeros(len(wanted), np.int64))["out"]
            assert out.tolist() == [wanted] * pool.pes, struct.declaration


SOURCE = """
#include <cuda_fp16.h>
struct Bits { unsigned a : 8, b : 24; unsigned long long c; };
struct Inner { char tag; double x; };
struct Outer { short n; Inner inner; int pair[2]; };
struct Base { int id; };
struct Empty {};
struct Derived : Base, Empty { __half h; float2 v; };
struct Either { union { int whole; float real; }; int after; };
struct Shape { __device__ virtual int sides() const { return 0; } int n; };
class Hidden { int first, second; public: __device__ int sum() const { return first + 10 * second; } };
struct Wide { int values[100]; };
template <class T> __global__ void echo(T* out, T value) { *out = value; }
__global__ void bits(Bits s, int* out) { out[0] = s.a; out[1] = s.b; out[2] = s.c; }
__global__ void outer(Outer s, double* out) { *out = s.n + 10 * s.inner.tag + s.inner.x + 1000 * s.pair[1]; }
__global__ void derived(Derived s, float* out) { *out = s.id + (float)s.h + s.v.y; }
__global__ void either(Either s, float* out) { *out = s.real + s.after; }
__global__ void shape(const Shape* s) {}
__global__ void hidden(Hidden s, int* out) { *out = s.sum(); }
__global__ void wide(Wide s, int* out) { *out = s.values[99]; }
__global__ void sizes(dim3 d, unsigned* out) { out[0] = d.x; out[1] = d.y; out[2] = d.z; }
"""


@pytest.fixture
def module(pool):
    return pool.compile(SOURCE)


@pytest.mark.parametrize(
    ("kernel", "value", "wanted"),
    [
        ("outer", (1, (2, 0.5), [3, 4]), 4021.5),
        ("outer", (1, 2, 0.5, 3, 4), 4021.5),
        ("outer", {"inner": {"x": 0.5, "tag": 2}, "n": 1, "pair": np.int32([3, 4])}, 4021.5),
        ("derived", (1, 0.5, (2, 8)), 9.5),
        ("derived", {"id": 1, "h": 0.5, "v": 2 + 8j}, 9.5),
        ("either", {"real": 1.5, "after": 2}, 3.5),
        ("hidden", (1, 2), 21),
        ("wide", (range(100),), 99),
    ],
)
def test_a_struct_may_be_written_as_in_cpp(module, kernel, value, wanted):
    assert module[kernel][1, 1](value)["out"].ravel().tolist() == [wanted] * 4


def test_a_field_may_differ_by_pe(module):
    result = module["outer"][1, 1]((nl.per_pe([1, 2, 3, 4]), (0, 0.5), [0, 0]))
    assert result["out"].ravel().tolist() == [1.5, 2.5, 3.5, 4.5]


def test_a_record_may_describe_bit_fields_as_it_likes(module):
    record = np.array((3 | 100 << 8, 7), np.dtype([("ab", "u4"), ("c", "u8")], align=True))[()]
    assert module["bits"][1, 1](record, [0, 0, 0])["out"][0].tolist() == [3, 100, 7]


def test_an_output_of_nested_structs_has_the_compilers_offsets(module):
    out = module["echo<Outer>"][1, 1](value=(1, (2, 0.5), [3, 4]))["out"]
    assert out[3, 0].tolist() == (1, 2, 0.5, 3, 4)


@pytest.mark.parametrize(
    ("value", "wanted"), [((4, 5, 6), [4, 5, 6]), ((4, 5), [4, 5, 1]), (4, [4, 1, 1])]
)
def test_dim3_is_a_parameter_like_any_other(module, value, wanted):
    assert module["sizes"][1, 1](value, [0, 0, 0])["out"][0].tolist() == wanted


@pytest.mark.parametrize(
    ("kernel", "value", "message"),
    [
        ("bits", (256, 0, 0), r"s\.a in bits: `Bits s`: 256 does not fit 8 bits"),
        ("bits", (1, 2), r"a tuple of 3 \(a, b, c\), not a tuple of 2"),
        ("bits", (1, 2, 3, 4), "not a tuple of 4"),
        ("outer", (1, (2, 0.5), [3]), r"s\.pair in .* needs 2 values"),
        ("outer", (1, (2.5, 0.5), [3, 4]), r"s\.inner\.tag in .* needs int8"),
        ("outer", {"n": 1, "iner": 2}, "Did you mean inner"),
        ("outer", {"n": 1}, "needs a value for inner"),
        ("outer", np.zeros((), "i2,i1,f8,i4,i4,V13")[()], "fields at bytes 0, 8, 16, 24 and 28"),
        ("either", {"whole": 1, "real": 1.0, "after": 2}, "one of whole or real"),
        ("shape", [(0, 1)], "virtual functions"),
    ],
)
def test_a_struct_that_cannot_be_right_is_refused(module, kernel, value, message):
    with pytest.raises(nl.ArgumentError, match=message):
        module[kernel][1, 1](value)


def test_a_saved_program_keeps_its_layouts(pool, tmp_path):
    nl.compile(SOURCE).save(tmp_path / "structs.nvlab")
    module = pool.load(nl.load(tmp_path / "structs.nvlab"))
    assert module["bits"][1, 1]((3, 100, 7), [0, 0, 0])["out"][0].tolist() == [3, 100, 7]
