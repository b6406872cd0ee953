"""program.save and nl.load."""

import json
import os
import random
import shutil
import zipfile

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.program import load
from nvshmem_lab.compiler.saved import archive
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.compiler.toolchain.nvrtc import Nvrtc
from tests.binaries import GREET, SCALE, needs_nvcc, needs_nvshmem, written

TYPES = """\
#include <cuda_bf16.h>
struct Point { char tag; double x; };
struct Nested { char tag; Point point; };
template <int N> __global__ void fill(int* x) { *x = N; }
__global__ void k(Point p, Nested* n, const __nv_bfloat16* b, float4 v, void* any) {}
"""


@pytest.fixture
def saved(tmp_path):
    nl.compile(SCALE).save(tmp_path / "k.nvlab")
    return tmp_path / "k.nvlab"


@pytest.fixture
def forbid_compiling(tmp_path, monkeypatch):
    def forbid():
        monkeypatch.setenv("NVSHMEM_LAB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(installation, "find_nvcc", lambda: None)
        for step in ("compile", "link"):
            monkeypatch.setattr(Nvrtc, step, lambda *_: pytest.fail("it was built again"))

    return forbid


def edit(path, change=lambda manifest: None, members=None):
    """A member whose value is None is removed."""
    with zipfile.ZipFile(path) as old:
        contents = {name: old.read(name) for name in old.namelist()}
    change(manifest := json.loads(contents["manifest.json"]))
    contents |= {"manifest.json": json.dumps(manifest)} | (members or {})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in contents.items():
            if data is not None:
                new.writestr(name, data)


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (TYPES, {"instantiate": ["fill<3>"], "options": ["--use_fast_math", "-Xptxas=-O2"]}),
        pytest.param(GREET, {}, marks=needs_nvshmem),
        pytest.param(SCALE, {"compiler": "nvcc"}, marks=needs_nvcc),
    ],
    ids=["types", "nvshmem", "nvcc"],
)
def test_the_image_is_used_with_no_compiler(source, keywords, tmp_path, forbid_compiling):
    original = nl.compile(source, **keywords)
    original.save(tmp_path / "k.nvlab")
    wanted = (original.image, original.cubin, original.sites, repr(original), original.source)
    forbid_compiling()
    loaded = load(str(tmp_path / "k.nvlab"))
    assert (loaded.image, loaded.cubin, loaded.sites, repr(loaded), loaded.source) == wanted
    assert dict(loaded.kernels) == dict(original.kernels)
    loaded.save(tmp_path / "again.nvlab")
    assert load(tmp_path / "again.nvlab").image == original.image


@pytest.mark.parametrize(
    ("difference", "said"),
    [
        ({"release": "0"}, "another release"),
        ({"cuda": [11, 8]}, "CUDA 11"),
        pytest.param({"nvshmem": "2.0.0"}, "NVSHMEM 2.0.0", marks=needs_nvshmem),
    ],
)
def test_it_is_built_again_where_versions_differ(difference, said, saved, caplog):
    edit(saved, lambda m: m["build"].update(difference), {"build/image.cubin": b"stale"})
    assert load(saved).cubin == nl.compile(SCALE).cubin
    assert f"saved with {said}" in caplog.text


def test_headers_come_along(tmp_path):
    home = tmp_path / "home"
    for name, text in {
        "k.cu": '#include "a/x.h"\n#include <b/x.h>\n#include "given.h"\n'
        "template <int N> __global__ void k(int* x) { *x = N + A + B + C + D + E; }",
        "a/x.h": '#include "value.h"',
        "a/value.h": "#define A 1",
        "lib/b/x.h": '#include "value.h"',
        "lib/b/value.h": "#define B 20",
        "forced.h": "#define D 4000",
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    nl.compile(
        home / "k.cu",
        include_dirs=[home / "lib"],
        headers={"given.h": "#define C 300"},
        options=["-include", "forced.h"],
        defines={"E": 50000},
    ).save(tmp_path / "k.nvlab")
    shutil.rmtree(home)
    assert "654321" in load(tmp_path / "k.nvlab").instantiate("k<600000>").ptx


@pytest.mark.parametrize("kind", ["ptx", "cubin"])
def test_a_binary_is_saved_as_it_is(kind, tmp_path):
    original = nl.compile(written(tmp_path, f"k.{kind}", getattr(nl.compile(SCALE), kind)))
    original.save(tmp_path / "k.nvlab")
    loaded = load(tmp_path / "k.nvlab")
    assert (loaded.image, dict(loaded.kernels)) == (original.image, dict(original.kernels))


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    before, other = saved.read_bytes(), nl.compile(SCALE, defines={"OTHER": 1})
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(nl.ArgumentError, match=r"cannot write .*No space left"):
        other.save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_a_newer_format_is_refused(saved):
    edit(saved, lambda manifest: manifest.update(version=2, options="changed"))
    with pytest.raises(nl.Unsupported, match=r"version 2 of the format.*Update nvshmem_lab"):
        load(saved)


@pytest.mark.parametrize(
    ("change", "members", "cause"),
    [
        (dict, {"manifest.json": None}, "lacks manifest.json"),
        (dict, {"manifest.json": "[" * 100_000}, "is not JSON"),
        (dict, {"manifest.json": "[]"}, "lacks a str for 'format'"),
        (dict, {"files/0": None}, "lacks files/0"),
        (dict, {"build/image.cubin": b"\x7fELF"}, "cubin is cut short"),
        (lambda m: m.update(files=[]), {}, "lists no file"),
        (lambda m: m.update(kind="poem"), {}, "unknown kind"),
        (lambda m: m["files"][0].update(includes={"a.h": 7}), {}, "points to no header"),
        (lambda m: m["options"].update(arch="x; y"), {}, "arch must look like"),
        (lambda m: m["build"]["final"][0]["parameters"][0].update(dtype="O"), {}, "wrongly"),
    ],
)
def test_a_wrong_file_is_refused(change, members, cause, saved):
    edit(saved, change, members)
    with pytest.raises(nl.CompileError, match=f"cannot open .*{cause}"):
        load(saved)


def test_damage_is_found_or_harmless(saved):
    whole, wanted, dice = saved.read_bytes(), load(saved).cubin, random.Random(0)
    for length in (0, 10, len(whole) - 1):
        with pytest.raises(nl.CompileError, match="cut short"):
            load(written(saved.parent, "cut.nvlab", whole[:length]))
    for position in [*dice.sample(range(len(whole)), 50), *range(len(whole) - 150, len(whole))]:
        data = bytearray(whole)
        data[position] ^= 0xFF
        try:
            loaded = load(written(saved.parent, "bad.nvlab", data))
        except nl.CompileError:
            continue
        assert (loaded.cubin, loaded.source) == (wanted, SCALE)


def test_names_in_a_file_are_never_paths(saved, tmp_path):
    escaped = tmp_path / "escaped.cu"

    def rename(manifest):
        manifest["files"][0]["name"], manifest["build"] = str(escaped), None

    edit(saved, rename, {str(escaped): "x", "../escaped.cu": "x"})
    assert "scale" in load(saved).kernels
    assert not escaped.exists()


def test_a_file_that_unpacks_to_too_much(saved, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1 << 20)
    edit(saved, members={"files/0": bytes(2 << 20)})
    with pytest.raises(nl.CompileError, match="would unpack to more than 1 MiB"):
        load(saved)


@pytest.mark.parametrize("flag", ["-ccbin=other", "-std=c++17;other", "-Xptxas=-o,other"])
def test_unusual_flags_need_trust(flag, saved):
    edit(saved, lambda manifest: manifest["options"].update(flags=[flag]))
    with pytest.raises(nl.CompileError, match=r"other.*trust=True"):
        load(saved)
    assert load(saved, trust=True).options.flags == (flag,)


def test_compile_points_to_load(saved):
    with pytest.raises(nl.ArgumentError, match=r"nl\.load"):
        nl.compile(str(saved))
    with pytest.raises(nl.CompileError, match="there is no file"):
        load(saved.with_name("missing.nvlab"))
