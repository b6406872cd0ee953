"""Reading PTX, cubins and fatbins, with no GPU."""

import random
import sys

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.ptx import site_table
from nvshmem_lab.compiler.toolchain import installation
from tests.binaries import (
    GREET,
    SCALE,
    fatbin,
    needs_nvcc,
    needs_nvshmem,
    relocatable_greet,
    written,
)

BY_HAND = """\
// Stores a number.
  .version 7.0
  .target  sm_75
  .address_size 64
  .entry   put ( .param .u64 to,  // .param .u8 decoy
                 .param .u32 value ) .reqntid 2, 2 {
    .reg .b64 a; .reg .b32 v;
    ld.param.u64 a, [to]; ld.param.u32 v, [value];
    st.u32 [a], v;
  }
"""


def sizes(kernel):
    return [parameter.size for parameter in kernel.parameters]


@pytest.fixture(scope="module")
def built():
    return nl.compile(SCALE)


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_parameters_are_read_from_the_binary(kind, built, tmp_path):
    program = nl.compile(str(written(tmp_path, f"k.{kind}", getattr(built, kind))))
    assert sizes(program.kernels["scale"]) == [8, 4, 4]
    assert [p.dtype for p in program.kernels["scale"].parameters] == [None] * 3
    assert (
        str(program.kernels["offset"])
        == "ops::offset(double* arg0, const short* arg1, long long arg2)"
    )
    assert [p.dtype for p in program.kernels["offset"].parameters] == ["f8", "i2", "i8"]
    assert not program.uses_nvshmem
    assert program.cubin.startswith(b"\x7fELF")


def test_a_parameter_of_more_than_four_kibibytes(tmp_path):
    source = "struct B { char c[5000]; }; __global__ void k(B b, int* x) { *x = b.c[*x]; }"
    program = nl.compile(written(tmp_path, "k.cubin", nl.compile(source).cubin))
    assert program.kernels["k"].parameters[0].size == 5000


def test_ptx_that_was_written_by_hand(tmp_path):
    program = nl.compile(written(tmp_path, "k.ptx", BY_HAND))
    assert (sizes(program.kernels["put"]), program.kernels["put"].block) == ([8, 4], (2, 2, 1))
    again = nl.compile(written(tmp_path, "k.cubin", program.cubin))
    assert (sizes(again.kernels["put"]), again.kernels["put"].block) == ([8, 4], (2, 2, 1))


@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_ptx_as_other_editors_save_it(tmp_path, line_end, encoding):
    data = BY_HAND.replace("\n", line_end).encode(encoding)
    assert nl.compile(written(tmp_path, "k.ptx", data)).ptx == BY_HAND


def test_ptx_that_is_newer_than_the_assembler_is_left_to_the_driver(tmp_path):
    program = nl.compile(written(tmp_path, "k.ptx", BY_HAND.replace("7.0", "9.9")))
    assert list(program.kernels) == ["put"]
    with pytest.raises(nl.Unsupported, match=r"PTX 9\.9, which is too new"):
        _ = program.cubin


def test_an_error_in_ptx_names_its_line(tmp_path):
    with pytest.raises(nl.CompileError, match=r"k\.ptx, line 9") as caught:
        nl.compile(written(tmp_path, "k.ptx", BY_HAND.replace("st.u32", "sto.u32")))
    assert caught.value.diagnostics[0].line == 9


@pytest.mark.parametrize(("driver", "expected"), [((11, 0), "cubin"), ((99, 0), "ptx")])
def test_a_driver_that_is_older_than_the_ptx_gets_a_cubin(
    driver, expected, built, tmp_path, monkeypatch
):
    monkeypatch.setattr(installation, "driver_version", lambda: driver)
    assert nl.compile(written(tmp_path, "k.ptx", built.ptx)).format == expected


@needs_nvshmem
@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_relocatable_nvshmem_code_is_linked(kind, tmp_path):
    program = nl.compile(written(tmp_path, f"k.{kind}", relocatable_greet(kind, "sm_90")))
    assert (program.uses_nvshmem, program.format) == (True, "cubin")
    assert program.kernels["greet"].may_synchronise
    linked = nl.compile(written(tmp_path, "linked.cubin", program.image))
    assert linked.uses_nvshmem
    assert list(linked.kernels) == ["greet"]
    assert linked.image == program.image != relocatable_greet(kind, "sm_90")


@needs_nvshmem
def test_a_quick_builds_cubin_brings_its_sites_along(tmp_path, monkeypatch):
    original = nl.compile(GREET)
    path = written(tmp_path, "k.cubin", original.image)
    assert nl.compile(path).sites == original.sites
    assert original.sites.calls
    monkeypatch.setattr(site_table, "fingerprint", lambda: "another")
    with pytest.raises(nl.Unsupported, match="quick build by another release"):
        nl.compile(path)


def test_a_kernels_name_does_not_make_it_nvshmem(tmp_path):
    built = nl.compile('extern "C" __global__ void nvshmem_demo(int* x) { *x = 1; }')
    for kind in ("ptx", "cubin"):
        assert not nl.compile(written(tmp_path, f"k.{kind}", getattr(built, kind))).uses_nvshmem


def test_the_wrong_architecture_is_named(tmp_path):
    path = written(tmp_path, "k.cubin", nl.compile(SCALE, arch="sm_80").cubin)
    assert nl.compile(path).arch == "sm_80"
    assert nl.compile(path, arch="sm_86").image == path.read_bytes()
    with pytest.raises(nl.Unsupported, match="a cubin for sm_80, which an sm_90 GPU cannot run"):
        nl.compile(path, arch="sm_90")
    with pytest.raises(nl.Unsupported, match="a cubin for sm_80, which an sm_90 GPU cannot run"):
        _ = nl.compile(path).for_arch("sm_90").image


@needs_nvcc
@pytest.mark.parametrize("packing", ["none", "speed", "size"])
def test_a_fatbin_gives_the_best_code_for_each_gpu(packing, tmp_path):
    if packing != "none":
        pytest.importorskip("cramjam", reason="cramjam is not installed")
    targets = "-gencode=arch=compute_75,code=[sm_80,compute_75]"
    path = fatbin(tmp_path, targets, f"--compress-mode={packing}", "-Xfatbin=-compress-all")
    older, newer = nl.compile(path, arch="sm_86"), nl.compile(path, arch="sm_90")
    assert nl.compile(written(tmp_path, "k.cubin", older.image)).arch == "sm_80"
    assert nl.compile(written(tmp_path, "k.cubin", newer.cubin)).arch == "sm_90"
    assert sizes(older.kernels["scale"]) == sizes(newer.kernels["scale"]) == [8, 4, 4]
    assert ".target sm_75" in older.ptx
    with pytest.raises(nl.CompileError, match="fatbin is cut short"):
        nl.compile(written(tmp_path, "cut.fatbin", path.read_bytes()[:-9]))


@pytest.mark.parametrize("suffix", ["ptx", "cubin", "fatbin", "tileirbc"])
@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "it is empty"), (b"\1\2" * 99, "it is no cubin")]
)
def test_a_file_of_no_known_kind(suffix, data, cause, tmp_path):
    with pytest.raises(nl.CompileError, match=rf"cannot read .*k\.{suffix}: {cause}"):
        nl.compile(written(tmp_path, f"k.{suffix}", data))


def test_a_hosts_program_is_no_cubin(tmp_path):
    (tmp_path / "k.cubin").symlink_to(sys.executable)
    with pytest.raises(nl.CompileError, match="not for an NVIDIA GPU"):
        nl.compile(tmp_path / "k.cubin")


def test_a_file_that_was_cut_short(built, tmp_path):
    for length in (5, 70, len(built.cubin) // 2, len(built.cubin) - 1):
        with pytest.raises(nl.CompileError, match="cut short"):
            nl.compile(written(tmp_path, "k.cubin", built.cubin[:length]))
    with pytest.raises(nl.CompileError, match=r"k\.ptx"):
        nl.compile(written(tmp_path, "k.ptx", built.ptx[: built.ptx.index("ret;")]))
    with pytest.raises(nl.CompileError, match="has no kernel"):
        nl.compile(written(tmp_path, "k.ptx", built.ptx[: built.ptx.index(".visible")]))


def test_damage_to_a_cubin_raises_only_our_errors(built, tmp_path):
    dice, refused = random.Random(0), 0
    for _ in range(100):
        data = bytearray(built.cubin)
        for position in dice.sample(range(4, len(data)), 40):
            data[position] = dice.randrange(256)
        try:
            nl.compile(written(tmp_path, "k.cubin", data))
        except nl.LabError:
            refused += 1
    assert refused


def test_keywords_for_source_are_refused(built, tmp_path):
    with pytest.raises(nl.ArgumentError, match="compiled already, so defines cannot apply"):
        nl.compile(written(tmp_path, "k.ptx", built.ptx), defines={"N": 1})
