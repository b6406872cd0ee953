import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.toolchain import installation
from tests.helpers import COMPILERS, WHO_AM_I

USES = "\n__global__ void k(int* x) { *x = nvshmem_my_pe(); }\n"
PLAIN = "\n__global__ void k(int* x) { *x = 1; }\n"


@pytest.mark.parametrize(
    "include",
    [
        "#include <nvshmem.h>",
        '#include "nvshmem.h"',
        "  #  include\t<nvshmemx.h>  // why",
        "#include<nvshmem.h>",
        "# /* c */ include /* c */ <nvshmem.h>",
        "#include \\\n <nvshmem.h>",
        "#define HEADER <nvshmem.h>\n#include HEADER",
        '#include "outer.cuh"',
    ],
)
def test_nvshmem_is_found_however_it_is_included(include):
    headers = {"outer.cuh": '#include "inner.cuh"', "inner.cuh": "#include <nvshmem.h>"}
    program = nl.compile(include + USES, headers=headers)
    assert (program.uses_nvshmem, program.format, program.build) == (True, "cubin", "quick")
    assert program.image.startswith(b"\x7fELF")
    assert b"nvshmemi_device_state_d" in program.image


@pytest.mark.parametrize(
    "decoy",
    [
        "// #include <nvshmem.h>",
        "/*\n#include <nvshmem.h>\n*/",
        "// a long comment \\\n#include <nvshmem.h>",
        '__device__ const char* s = "#include <nvshmem.h>";',
        '__device__ const char* s = R"(\n#include <nvshmem.h>\n)";',
        "#if 0\n#include <nvshmem.h>\n#endif",
    ],
)
def test_a_mention_is_not_an_include(decoy, monkeypatch):
    monkeypatch.setattr(installation, "driver_version", lambda: None)
    program = nl.compile(decoy + PLAIN)
    assert (program.uses_nvshmem, program.format) == (False, "ptx")
    assert b".entry _Z1kPi" in program.image
    assert b"nvlab" not in program.image


def test_a_define_can_switch_nvshmem_on():
    source = "#ifdef MULTI\n#include <nvshmem.h>\n#endif" + PLAIN
    assert not nl.compile(source).uses_nvshmem
    assert nl.compile(source, defines={"MULTI": None}).uses_nvshmem


@pytest.mark.parametrize(("driver", "expected"), [((12, 0), "cubin"), ((99, 0), "ptx")])
def test_an_older_driver_gets_a_cubin(driver, expected, monkeypatch):
    monkeypatch.setattr(installation, "driver_version", lambda: driver)
    program = nl.compile(PLAIN)
    assert program.format == expected
    assert program.image.startswith(b"\x7fELF") == (expected == "cubin")


def test_a_missing_include_is_named():
    with pytest.raises(nl.CompileError, match=r"Add #include <nvshmem\.h>"):
        nl.compile(USES)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("build", ["quick", "full"])
def test_both_builds_give_a_cubin_with_both_compilers(compiler, build):
    program = nl.compile(WHO_AM_I, compiler=compiler, build=build)
    assert program.symbol("who_am_i").encode() in program.image
    assert b"nvshmemi_device_state_d" in program.image
    assert ("nvlab_my_pe" in program.ptx) == (build == "quick")


def test_quick_falls_back_to_full_for_what_only_the_real_headers_have():
    source = "#include <nvshmem.h>\n__global__ void k(int* x) { *x = NVSHMEM_TEAM_WORLD_INDEX; }"
    program = nl.compile(source)
    assert program.build == "full"
    assert program.image.startswith(b"\x7fELF")


@pytest.mark.parametrize("build", ["quick", "full"])
@pytest.mark.parametrize("typo", ["nvshmem_flaot_p", "nvshmem_float_put_block", "nvshmem_malloc"])
def test_a_typo_never_waits_for_the_real_headers(typo, build, caplog):
    with pytest.raises(nl.CompileError, match="hint: "):
        nl.compile(f"#include <nvshmem.h>\n__global__ void k() {{ {typo}(0); }}", build=build)
    assert "full headers" not in caplog.text


def test_pasted_names_are_declared():
    source = """#include <nvshmem.h>
        #define SEND(T) nvshmem_##T##_p
        __global__ void k(float* x) { SEND(float)(x, 1, 0); }"""
    assert nl.compile(source).build == "quick"


def test_without_nvshmem_only_the_image_is_missing(monkeypatch):
    monkeypatch.setattr(installation, "find_nvshmem", lambda: None)
    program = nl.compile(WHO_AM_I)
    assert (program.format, list(program.kernels)) == ("cubin", ["who_am_i"])
    with pytest.raises(nl.Unsupported, match=r"pip install '\.\[cu1[23]\]'"):
        _ = program.image
