"""What a program is made of: its files, flags and command line."""

import pytest

import nvshmem_lab as nl
from tests.helpers import needs_nvcc

pytestmark = needs_nvcc

PROJECT = {
    "main.cu": """#include <nvshmem.h>
#include "scale.cuh"
extern "C" void echo(int count, char **arguments);
static __global__ void show() { printf("%d\\n", scaled(nvshmem_my_pe() + 1)); }
int main(int count, char **arguments) {
    nvshmem_init();
    show<<<1, 1>>>();
    show_factor();
    cudaDeviceSynchronize();
    echo(count, arguments);
    nvshmem_finalize();
}""",
    "scale.cu": """#include <stdio.h>
#include "scale.cuh"
__device__ int scaled(int x) { return FACTOR * x; }
static __global__ void show() { printf("by %d\\n", FACTOR); }
void show_factor() { show<<<1, 1>>>(); }""",
    "echo.c": """#include <stdio.h>
void echo(int count, char **arguments) {
    for (int n = 0; n < count; ++n) fprintf(stderr, "[%s]", arguments[n]);
}""",
    "include/scale.cuh": "#define FACTOR (10 * EXTRA)\n__device__ int scaled(int);\nvoid show_factor();",
}


@pytest.fixture
def pool(pool_of):
    return pool_of(2)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my $project"
    (folder / "include").mkdir(parents=True)
    for name, text in PROJECT.items():
        (folder / name).write_text(text)
    return folder


def run(pool, project, names=("main.cu", "scale.cu", "echo.c"), args=()):
    options = [f"-I{project / 'include'}", "-DEXTRA=2", "-rdc=true", "-lnvshmem_host", "-lm"]
    return pool.run_program([project / name for name in names], args, options=options)


def test_several_sources_with_a_header_flags_and_arguments(pool, project):
    result = run(pool, project, args=["two words", "$HOME;*", "", 3, "é"])
    assert result.stdout == ["20\nby 20\n", "40\nby 20\n"]
    assert result.stderr == ["[main][two words][$HOME;*][][3][é]"] * 2
    header = project / "include/scale.cuh"
    header.write_text(header.read_text().replace("10", "100"))
    assert run(pool, project).stdout == ["200\nby 200\n", "400\nby 200\n"]


def test_a_source_that_is_left_out_is_a_compile_error_at_the_call(pool, project):
    with pytest.raises(nl.CompileError, match=r"(?s)main.cu.*10.*undefined reference to `echo'"):
        run(pool, project, names=("main.cu", "scale.cu"))


def test_a_typo_in_host_code_names_its_line(pool):
    with pytest.raises(nl.CompileError, match="misspelt") as caught:
        pool.run_program("int main() {\n    return misspelt;\n}")
    assert caught.value.diagnostics[0].line == 2


def test_a_source_with_no_main_names_the_other_magic(pool):
    with pytest.raises(nl.CompileError, match=r"has no main.*%%cuda_kernel"):
        pool.run_program("__global__ void k() {}")


@pytest.mark.parametrize(
    ("source", "keywords", "cause"),
    [
        ([], {}, "at least one source"),
        (7, {}, "not int"),
        (["a.cuh"], {}, "is a header"),
        (["int x;\nint y;", "b.cu"], {}, "holds paths"),
        ("int main() {}", {"args": "-n 4"}, "a list with an item for each word"),
        ("int main() {}", {"args": ["a\0b"]}, "NUL"),
        ("int main() {}", {"args": [None]}, "not None"),
        ("int main() {}", {"chek": True}, "Did you mean.*check"),
        ("int main() {}", {"options": ["other.cu"]}, "list it with the sources"),
    ],
)
def test_bad_input_is_refused_with_its_cause(pool, source, keywords, cause):
    with pytest.raises(nl.ArgumentError, match=cause):
        pool.run_program(source, **keywords)


def test_kernels_still_compile_where_there_is_no_host_compiler(pool, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(nl.Unsupported, match=r"needs g\+\+.*apt install g\+\+"):
        pool.run_program("int main() {}")
    x = pool.zeros(1, "int32")
    pool.compile("__global__ void k(int* x) { *x = 61; }")["k"][1, 1](x)
    assert x.numpy().tolist() == [[61], [61]]
