"""Which header an include finds, and that the cache never gives an earlier one."""

import json

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.frontend.options import Options
from nvshmem_lab.compiler.saved import settings
from tests.helpers import COMPILERS, needs_nvcc

KERNEL = "\n__global__ void k(int* x) { *x = V; }"
OPTIONAL = '#if __has_include("v.h")\n#include "v.h"\n#else\n#define V 41\n#endif'


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """The current folder, with `a` and `b` in it, and `kit`, which looks like a toolkit's."""
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b", "kit/non_abi"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "kit/non_abi/nvshmem_build_options.h").touch()


def stores(value, source, **keywords):
    return f", {value};" in nl.compile(source + KERNEL, **keywords).ptx


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("source", "others", "changed"),
    [
        pytest.param('#include "config"', {"a/config": 41}, "a/config", id="no-suffix"),
        pytest.param("#include <config>", {"a/config": 41}, "a/config", id="angled"),
        pytest.param('#include "config"', {"config": 41}, "config", id="current-folder"),
        pytest.param("#include <v.h>", {"b/v.h": 41}, "a/v.h", id="appears-earlier"),
        pytest.param("#include <v.h>", {"b/v.h": 41}, "kit/v.h", id="appears-in-toolkit"),
        pytest.param(OPTIONAL, {}, "v.h", id="has-include"),
        pytest.param("#include <x.h>", {"kit/x.h": OPTIONAL}, "kit/v.h", id="toolkit-has-include"),
        pytest.param(
            "#include <x.h>",
            {"kit/x.h": '#include "../kit/v.h"', "kit/v.h": 41},
            "kit/v.h",
            id="toolkit",
        ),
        pytest.param(
            "#include <v.h>", {"a/v.h": "#include_next <v.h>", "b/v.h": 41}, "b/v.h", id="next"
        ),
        pytest.param("#define S(x) #x\n#include S(v.h)", {"v.h": 41}, "v.h", id="computed"),
        pytest.param(
            "#include <x.h>",
            {"kit/x.h": "#define H <v.h>\n#include H", "b/v.h": 41},
            "b/v.h",
            id="toolkit-computed",
        ),
    ],
)
def test_a_change_of_headers_reaches_the_next_compile(compiler, source, others, changed, tmp_path):
    for name, text in others.items():
        (tmp_path / name).write_text(f"#define V {text}\n" if text == 41 else text + "\n")
    keywords = {"compiler": compiler, "include_dirs": ["a", "kit", "b"]}
    assert stores(41, source, **keywords)
    (tmp_path / changed).write_text("#define V 42\n")
    assert stores(42, source, **keywords)


@pytest.mark.parametrize(
    "flags", ["-Ia", "--include-path=a", "-isystem a", "--system-include=a", "-include a/config"]
)
def test_a_header_that_flags_lead_to_is_followed(flags, tmp_path):
    source = "" if flags.startswith("-include") else "#include <config>"
    for value in (41, 42):
        (tmp_path / "a/config").write_text(f"#define V {value}\n")
        assert stores(value, source, options=flags.split())


@needs_nvcc
@pytest.mark.parametrize(("variable", "prefix"), [("CPATH", ""), ("NVCC_APPEND_FLAGS", "-I")])
def test_a_header_that_nvccs_environment_leads_to_is_followed(
    variable, prefix, tmp_path, monkeypatch
):
    monkeypatch.setenv(variable, f"{prefix}{tmp_path / 'a'}")
    for value in (41, 42):
        (tmp_path / "a/v.h").write_text(f"#define V {value}\n")
        assert stores(value, "#include <v.h>", compiler="nvcc")


@pytest.mark.parametrize("folder", ["a", "kit"])
def test_a_link_is_followed_each_time(folder, tmp_path):
    link = tmp_path / folder / "v.h"
    for value in (41, 42):
        (tmp_path / f"b/{value}.h").write_text(f"#define V {value}\n")
        link.unlink(missing_ok=True)
        link.symlink_to(f"../b/{value}.h")
        assert stores(value, "#include <v.h>", include_dirs=[folder])


def test_a_linked_header_includes_from_beside_the_link(tmp_path):
    (tmp_path / "b/x.h").write_text('#include "v.h"\n')
    (tmp_path / "a/x.h").symlink_to("../b/x.h")
    (tmp_path / "a/v.h").write_text("#define V 41\n")
    (tmp_path / "b/v.h").write_text("#define V 42\n")
    assert stores(41, '#include "a/x.h"')


def test_has_include_sees_given_headers_and_those_beside_the_file(tmp_path):
    assert stores(42, OPTIONAL, headers={"v.h": "#define V 42"})
    (tmp_path / "a/v.h").write_text("#define V 43\n")
    (tmp_path / "a/k.cu").write_text(OPTIONAL + KERNEL)
    assert ", 43;" in nl.compile("a/k.cu").ptx


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("other", ["", "#define H <cstdint>\n#include H\n"])
def test_a_data_file_does_not_hide_a_standard_header(compiler, other, tmp_path):
    (tmp_path / "array").write_bytes(b"\x93NUMPY\0\1")
    source = other + "#include <array>\n#define V sizeof(std::array<char, 42>)"
    assert stores(42, source, compiler=compiler)


def test_a_program_saved_with_isystem_among_its_flags_opens_without_that_folder():
    saved = settings.encode(Options(flags=("-isystem", "/no/such/folder")))
    options = settings.decode(json.loads(json.dumps(saved)), trust=True)
    assert options.flags == ("-isystem", "/no/such/folder")


def test_a_saved_program_keeps_what_each_form_of_include_found(tmp_path):
    files = {
        "config": "#define A 30\n",
        "a/config": "#define B 10\n#include_next <config>\n",
        "b/config": "#define C 2\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    source = '#include "config"\n#include <config>\n#define V A + B + C' + KERNEL
    nl.compile(source, include_dirs=["a", "b"]).save("k.nvlab")
    for name in files:
        (tmp_path / name).unlink()
    assert ", 42;" in nl.load("k.nvlab").for_arch("sm_80").ptx
