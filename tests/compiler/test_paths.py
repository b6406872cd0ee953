"""Paths with odd characters, and a current folder that has been deleted."""

import os
from pathlib import Path

import pytest

import nvshmem_lab as nl
from nvshmem_lab import cli
from tests.helpers import COMPILERS

HEADER = "#include <cassert>\n__device__ void f(int* x, int n) {\n    assert(n); *x = V; }\n"
SOURCE = '#include "f.h"\n__global__ void k(int* x, int n) { f(x, n); }\n'
PLAIN = "__global__ void k(int* x) { *x = 42; }"

odd_names = pytest.mark.parametrize(
    ("name", "shown"),
    [
        ('my "best" kernels', 'my "best" kernels'),
        ("a\\b%22", "a\\b%22"),
        ("two\nlines", "two\\nlines"),
        (os.fsdecode(b"caf\xe9"), "caf\\xe9"),
        ("José; 表", "José; 表"),
    ],
    ids=["quote", "backslash", "newline", "bytes", "unicode"],
)


@pytest.fixture
def odd_folder(name, tmp_path):
    folder = tmp_path / name
    folder.mkdir()
    (folder / "k.cu").write_text(SOURCE)
    (folder / "f.h").write_text(HEADER)
    (folder / "v.h").write_text("#define V 42\n")
    return folder


@odd_names
def test_a_program_in_an_odd_folder_runs_saves_and_names_its_lines(odd_folder, shown):
    program = nl.compile(str(odd_folder / "k.cu"), options=["-include", odd_folder / "v.h"])
    program.save(odd_folder / "k.nvlab")
    with nl.Pool(1, "cpu") as pool:
        for source in (program, nl.load(odd_folder / "k.nvlab")):
            kernel = pool.load(source)["k"][1, 1]
            assert kernel(n=1)["x"][0, 0] == 42
            with pytest.raises(nl.KernelFault) as fault:
                kernel(n=0)
            assert f"{shown}/f.h, line 3" in str(fault.value)


@odd_names
@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_error_in_an_odd_folder_has_its_line(odd_folder, shown, compiler):
    with pytest.raises(nl.CompileError) as error:
        nl.compile(SOURCE, include_dirs=[odd_folder], compiler=compiler)
    assert f"{shown}/f.h, line 3: error" in str(error.value)
    assert "assert(n); *x = V;" in str(error.value)


@odd_names
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_compiler_itself_can_read_from_an_odd_folder(odd_folder, shown, compiler):
    source = "#define S(x) #x\n#include S(v.h)\n#include S(f.h)\n" + SOURCE.partition("\n")[2]
    assert ", 42;" in nl.compile(source, include_dirs=[odd_folder], compiler=compiler).ptx


@odd_names
def test_a_missing_file_in_an_odd_folder_is_named(odd_folder, shown):
    with pytest.raises(nl.CompileError) as error:
        nl.compile(odd_folder / "missing.cu")
    assert f"{shown}/missing.cu" in str(error.value)


def test_a_nul_in_a_path_is_named():
    with pytest.raises(nl.ArgumentError, match="NUL"):
        nl.compile(Path("a\0.cu"))


@pytest.fixture
def deleted_folder(tmp_path, monkeypatch):
    folder = tmp_path / "deleted"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend("")
    folder.rmdir()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_what_needs_no_current_folder_works_without_one(deleted_folder, compiler, tmp_path):
    source = "#include <cstdint>\n" + SOURCE
    keywords = {"headers": {"f.h": HEADER}, "defines": {"V": 42}, "compiler": compiler}
    nl.compile(source, **keywords).save(tmp_path / "k.nvlab")
    with nl.Pool(1, "cpu") as pool:
        assert pool.load(nl.load(tmp_path / "k.nvlab"))["k"][1, 1](n=1)["x"][0, 0] == 42
        assert pool.run(lambda: 7) == [7]


@pytest.mark.parametrize(
    "call",
    [
        lambda: nl.compile(SOURCE),
        lambda: nl.compile("k.cu"),
        lambda: nl.compile("k.ptx"),
        lambda: nl.compile(PLAIN, include_dirs=["."]),
        lambda: nl.compile(PLAIN).save("k.nvlab"),
        lambda: nl.load("k.nvlab"),
    ],
    ids=["header", "source", "ptx", "include-folder", "save", "load"],
)
def test_what_needs_the_current_folder_says_that_it_is_gone(deleted_folder, call):
    with pytest.raises(nl.LabError, match="the current folder has been deleted"):
        call()


def test_a_cluster_says_that_the_current_folder_is_gone(request):
    pytest.importorskip("ipyparallel", reason="the cluster extra is not installed")
    request.getfixturevalue("deleted_folder")
    with pytest.raises(nl.PoolError, match="the current folder has been deleted"):
        nl.Pool(1, "cpu", cluster="local").zeros(1)


def test_the_tutorials_command_says_that_the_current_folder_is_gone(deleted_folder, capsys):
    assert cli.main(["tutorials", "course"]) == 1
    assert "the current folder has been deleted" in capsys.readouterr().err


@odd_names
def test_the_tutorials_command_names_an_odd_folder(odd_folder, shown, capsys):
    assert cli.main(["tutorials", str(odd_folder)]) == 0
    assert f"{shown}/01" in capsys.readouterr().out


def test_python_on_a_pe_does_not_stay_in_an_earlier_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deleted").mkdir()
    with nl.Pool(1, "cpu") as pool:
        assert pool.run(lambda: os.path.exists("deleted")) == [True]
        os.chdir("deleted")
        (tmp_path / "deleted").rmdir()
        with pytest.raises(nl.PythonError, match="FileNotFoundError"):
            pool.run(lambda: Path("out.txt").write_text(""))
