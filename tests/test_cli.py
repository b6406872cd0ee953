import nvshmem_lab as nl
from nvshmem_lab.cli import main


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
