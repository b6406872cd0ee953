from pathlib import Path

import pytest

import nvshmem_lab as nl
from nvshmem_lab.cli import main
from tests.helpers import SHIFT, WHO_AM_I

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def test_doctor_reports_each_part_and_the_fix_for_what_is_missing(capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PATH", "")
    main(["doctor"])
    report = {
        line.split()[0]: line.split(maxsplit=2)[1:] for line in capsys.readouterr().out.splitlines()
    }
    assert list(report) == ["Driver", "GPUs", "NVRTC", "nvcc", "NVSHMEM", "MPS", "Cache", "Backend"]
    assert [report[name][0] for name in ("GPUs", "NVRTC", "MPS")] == ["--", "ok", "--"]
    assert "comes with the driver" in report["MPS"][1]


def test_the_cache_can_be_shown_and_cleared(capsys, empty_cache):
    nl.compile("__global__ void k() {}")
    assert main(["cache"]) == 0
    assert f"{empty_cache}: 2 files" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert not list(empty_cache.iterdir())


def test_the_tutorials_are_copied_and_a_changed_copy_is_kept(capsys, tmp_path):
    folder = tmp_path / "new" / "course"
    assert main(["tutorials", str(folder)]) == 0
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
        path.name: path.read_bytes() for path in NOTEBOOKS
    }
    assert capsys.readouterr().out.count(": copied\n") == len(NOTEBOOKS)

    (mine := folder / NOTEBOOKS[0].name).write_text("my answers")
    assert main(["tutorials", str(folder)]) == 0
    assert mine.read_text() == "my answers"
    first, *others = capsys.readouterr().out.splitlines()
    assert first.startswith(f"{mine}: differs, so it was kept")
    assert others == [f"{folder / path.name}: already there" for path in NOTEBOOKS[1:]]


@pytest.mark.parametrize(
    ("name", "cause"), [("file", "is a file"), ("file/sub", "Not a directory")]
)
def test_the_tutorials_need_a_folder(capsys, tmp_path, name, cause):
    (tmp_path / "file").write_text("kept")
    assert main(["tutorials", str(tmp_path / name)]) == 1
    assert cause in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "kept"


RACY = "__global__ void k(int* x) { *x = threadIdx.x; }"


@pytest.mark.parametrize(
    ("source", "words", "status", "shown"),
    [
        (WHO_AM_I, ["--pes", "3"], 0, " 2      2      3"),
        (
            SHIFT,
            ["shift<<<1, 2>>>(src=nl.scatter(np.arange(4, dtype='f4')), n=2)", "--check"],
            0,
            " 0   [2 3]",
        ),
        ("__global__ void k(int* x) { *x = sizeof(TEXT); }", ["-D", 'TEXT="a $b"'], 0, " 0  5"),
        (RACY, ["k<<<1, 64>>>()", "--quiet"], 0, ""),
        (RACY, ["--check", "k<<<1, 64>>>()"], 1, "race in k"),
        (RACY, ["--check"], 2, "nothing was run. Give a launch, such as 'k<<<1, 32>>>(x)'"),
        (RACY, ["--no-launch"], 0, ""),
        (RACY, ["--chek"], 2, "Did you mean --check?"),
        ("\nnonsense", [], 3, "my kernel.cu, line 2"),
        (None, [], 3, "my kernel.cu"),
    ],
)
def test_run_gives_a_status_for_ci(capsys, tmp_path, source, words, status, shown):
    path = tmp_path / "my kernel.cu"
    if source:
        path.write_text(source)
    assert main(["run", str(path), *words, "--backend", "cpu"]) == status
    printed = capsys.readouterr()
    assert shown in (printed.err if status else printed.out)
