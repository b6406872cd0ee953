"""Source as people write, paste and save it."""

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.tools.standins import standin_headers
from tests.helpers import COMPILERS

SOURCE = "// café\n#define TWICE(x) \\\n    (2 * (x))\n__global__ void k(int* out) { *out = TWICE(21); }\n"


def assert_stores(program, value):
    assert list(program.kernels) == ["k"]
    assert f", {value};" in program.ptx


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("\n", "\r").encode(),
        SOURCE.encode("utf-8-sig"),
        SOURCE.encode("utf-16"),
        SOURCE.encode("latin-1"),
        SOURCE.replace(" ", "\xa0").encode(),
        SOURCE.replace(" ", "\xa0").encode("cp1252"),
        SOURCE.replace("out", "o\u200but").replace("\n", "\v").encode(),
        SOURCE.encode() + b"\x1a",
        SOURCE.replace("void", "\x1b[1;32mvoid\x1b[0m").encode(),
    ],
    ids="crlf cr bom utf16 latin1 nbsp ansi-nbsp slide ctrl-z colours".split(),
)
def test_a_file_compiles_however_it_was_saved(data, tmp_path):
    path = tmp_path / "my kernel (1).CU"
    path.write_bytes(data)
    assert_stores(nl.compile(path), 42)
    assert_stores(nl.compile(str(path)), 42)
    assert_stores(nl.compile(f'#include "{path}"'), 42)


def test_an_odd_space_in_a_string_is_data():
    assert "194, 160" in nl.compile('__global__ void k() {\xa0printf("a\xa0b"); }').ptx


@pytest.mark.parametrize(
    ("line", "cause"),
    [("printf(“hi”);", "LEFT DOUBLE QUOTATION MARK"), ("*x = 2 – 1;", "EN DASH.*Type -")],
)
def test_typography_is_named(line, cause):
    with pytest.raises(nl.CompileError, match=cause):
        nl.compile(f"__global__ void k(int* x) {{\n{line}\n}}")


@pytest.mark.parametrize("name", ["missing.cu", "missing.ptx"])
def test_a_missing_file_is_an_error(name):
    with pytest.raises(nl.CompileError, match=f"there is no file {name}"):
        nl.compile(name)


def test_what_is_not_source_is_refused(tmp_path):
    (tmp_path / "k.cu").write_bytes(b"\x7fELF\0\0")
    with pytest.raises(nl.CompileError, match="binary file"):
        nl.compile(tmp_path / "k.cu")
    with pytest.raises(nl.ArgumentError, match="not int"):
        nl.compile(3)


PROGRAM = """\
#include <iostream>
#include <vector>
#include <mpi.h>
#include <nvshmem.h>
using namespace std;
using std::cout;
#define CHECK(call) if (call) { fprintf(stderr, "failed"); exit(1); }
constexpr int kAnswer = 42;
std::vector<int> results;
struct Timer { std::string name; };
void report(const std::vector<int>& values);

__global__ void k(int* out) { nvshmem_int_p(out, kAnswer, 0); }

void report(const std::vector<int>& values) { cout << values[0] << endl; }
int main(int argc, char** argv) {
    nvshmem_init();
    int* out = (int*)nvshmem_malloc(4);
    k<<<1, 1>>>(out);
    CHECK(cudaDeviceSynchronize());
    report(results);
}
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_whole_program_gets_its_kernels_compiled(compiler):
    program = nl.compile(PROGRAM, compiler=compiler)
    assert_stores(program, 42)
    assert program.build == "quick"
    assert [(w.line, "main()" in w.message) for w in program.warnings] == [(16, True)]


@pytest.mark.parametrize("header", sorted(standin_headers()))
def test_each_standard_header_compiles_alone(header):
    assert_stores(nl.compile(f"#include <{header}>\n{SOURCE}"), 42)


@pytest.mark.parametrize("order", [1, -1])
def test_standard_headers_and_libraries_mix(order):
    headers = "cstdint stdio.h cmath climits cfloat cstddef cstring cinttypes limits type_traits algorithm cub/block/block_reduce.cuh cooperative_groups.h cuda/atomic"
    includes = "".join(f"#include <{name}>\n" for name in headers.split()[::order])
    body = """struct S { char a; std::uint64_t b; };
        static_assert(offsetof(S, b) == 8 && INT64_MAX == std::numeric_limits<int64_t>::max(), "");
        static_assert(UINT32_MAX == UINT_MAX && std::is_same<size_t, std::size_t>::value, "");
        static_assert(INFINITY > FLT_MAX && HUGE_VAL > DBL_MAX && NAN != NAN, "");
        __global__ void k(float* x, int* out) {
            *x = std::min(std::sqrt(*x), FLT_MAX) + M_PI + (*x < INFINITY) + std::abs(*x);
            std::printf("%" PRIu64, uint64_t(1));
            *out = 42;
        }"""
    program = nl.compile(includes + body)
    assert_stores(program, 42)
    assert not program.warnings


@pytest.mark.parametrize("compiler", COMPILERS)
def test_headers_are_found_beside_the_file_and_in_include_dirs(compiler, tmp_path):
    library = tmp_path / "a $lib; x"
    (library / "deep").mkdir(parents=True)
    (library / "deep/a.h").write_text('#pragma once\n#include "b.h"\nconstexpr int a = b;')
    (library / "deep/b.h").write_text('#pragma once\n#include "a.h"\nconstexpr int b = 40;')
    (tmp_path / "b.h").write_text("constexpr int other_b = 2;")
    (tmp_path / "k.cu").write_text(
        '#include <deep/a.h>\n#include "b.h"\n#include <deep/a.h>\n'
        "__global__ void k(int* x) { *x = a + other_b + SUM(0, 0); }"
    )
    keywords = {"include_dirs": [library], "defines": {"SUM(x, y)": "x + y"}}
    assert_stores(nl.compile(tmp_path / "k.cu", compiler=compiler, **keywords), 42)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"compiler": "gcc"}, "'nvrtc' or 'nvcc'"),
        ({"build": "fast"}, "'quick' or 'full'"),
        ({"arch": "hopper"}, "like 'sm_90'"),
        ({"define": {}}, "Did you mean defines"),
        ({"defines": {"A B": 1}}, "cannot define"),
        ({"include_dirs": ["no/such/folder"]}, "does not exist"),
        ({"headers": {"../x.h": ""}}, "plain name"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(nl.ArgumentError, match=message):
        nl.compile(SOURCE, **keywords)
