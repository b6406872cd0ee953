import pickle

import pytest

import nvshmem_lab as nl
from tests.helpers import COMPILERS


def error_of(source, **keywords):
    with pytest.raises(nl.CompileError) as caught:
        nl.compile(source, **keywords)
    return caught.value


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_error_shows_its_line_with_a_caret(compiler):
    error = error_of(
        "#include <nvshmem.h>\n__global__ void k(int* x) {\n    *x  =  oops;\n}", compiler=compiler
    )
    assert str(error) == (
        'cell.cu, line 3: error: identifier "oops" is undefined\n'
        "    3 |     *x  =  oops;\n"
        "      |            ^"
    )
    assert pickle.loads(pickle.dumps(error)).diagnostics == error.diagnostics


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("source", "line", "text"),
    [
        ("__global__ void k(int* x) {\n*x = 1;\n", 2, 'expected a "}"'),
        ('\n#include "nowhere.cuh"\n', 2, "%%cuda_header"),
        ("__device__ int f();\n__global__ void k(int* x) {\n*x = f();\n}", 3, "f"),
        ('__global__ void k() {\n\nasm("bogus.u32;");\n}', 3, "bogus"),
        (
            "#include <nvshmem.h>\n__device__ int f();\n__global__ void k(int* x) {\n*x = f();\n}",
            4,
            "f() is declared but never defined",
        ),
        ("#include <cuda/std/array>\n\n__device__ cuda::std::array<void, 2> a;", 3, "void"),
    ],
    ids="brace header undefined assembler linker library".split(),
)
def test_errors_of_every_stage_name_the_users_line(source, line, text, compiler):
    error = error_of(source, compiler=compiler)
    assert error.diagnostics[0].line == line
    assert text in str(error)
    assert "nvlab" not in str(error).lower()


def test_an_error_in_a_header_names_the_header():
    (found,) = error_of('#include "a.cuh"', headers={"a.cuh": "\nint x = y;"}).diagnostics
    assert (found.file, found.line, found.source_line) == ("a.cuh", 2, "int x = y;")


@pytest.mark.parametrize("keywords", [{"options": ["--nonsense"]}, {"arch": "sm_11"}])
def test_a_bad_option_is_reported(keywords):
    assert "error" in str(error_of("__global__ void k() {}", **keywords))


def test_warnings_are_shown_also_from_the_cache(caplog, empty_cache):
    for _ in range(2):
        caplog.clear()
        program = nl.compile("__global__ void k() {\n    int unused;\n}")
        assert [(w.line, w.severity) for w in program.warnings] == [(2, "warning")]
        assert "never referenced" in caplog.text
