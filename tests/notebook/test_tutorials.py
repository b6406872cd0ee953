"""The notebooks, in a real Jupyter kernel."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from tests.helpers import SHIFT, WHO_AM_I, needs_nvcc

COURSE = Path(__file__).parents[2] / "notebooks"
TUTORIALS = sorted(COURSE.glob("*.ipynb"))
NEEDS = {"10": ["nvshmem"], "11": ["triton"], "12": ["ipyparallel"]}


@pytest.fixture
def on_backend(own_backend, monkeypatch):
    if own_backend == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def nbval(path):
    flags = [
        "-q",
        "--nbval",
        "--nbval-current-env",
        f"--nbval-sanitize-with={COURSE / 'masks.cfg'}",
    ]
    command = [sys.executable, "-m", "pytest", *flags, os.fspath(path)]
    return subprocess.run(command, capture_output=True, text=True)


def assert_passes_nbval(path):
    done = nbval(path)
    assert done.returncode == 0, done.stdout


@pytest.mark.usefixtures("on_backend")
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_gives_its_saved_output(path):
    for package in NEEDS.get(path.stem[:2], ()):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    assert_passes_nbval(path)


def test_one_wrong_value_fails_a_tutorial(tmp_path):
    notebook = nbformat.read(TUTORIALS[0], as_version=4)
    place = next(n for n, cell in enumerate(notebook.cells) if cell.get("outputs"))
    del notebook.cells[place + 1 :]
    data = notebook.cells[place].outputs[0].data
    assert data["text/plain"].endswith(" 1      1      2")
    data["text/plain"] = data["text/plain"][:-1] + "3"
    nbformat.write(notebook, path := tmp_path / "wrong.ipynb")
    done = nbval(path)
    assert "1 failed" in done.stdout
    assert "Cell outputs differ" in done.stdout


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_reads_well_with_no_kernel(path):
    text = path.read_text()
    assert "widget-view" not in text
    assert "image/png" in text or "image/svg+xml" in text
    assert "## Exercise" in text


def test_results_survive_in_nbconverts_html():
    nbconvert = pytest.importorskip("nbconvert", reason="nbconvert is not installed")
    html, _ = nbconvert.HTMLExporter().from_filename(str(COURSE / "04_signals_and_waits.ipynb"))
    assert "[10 11 12 13]</td>" in html
    assert "data:image/png;base64" in html


@pytest.mark.usefixtures("on_backend")
def test_the_first_minute():
    cells = [
        "%load_ext nvshmem_lab",
        "%%cuda_kernel --pes 4\n" + WHO_AM_I,
        "import numpy as np, nvshmem_lab as nl\nx = nl.scatter(np.arange(4096, "
        "dtype=np.float32))\ny = nl.zeros(1024, 'float32')",
        "%%cuda_kernel shift<<<4, 256>>>(y, x, n=1024) --no-widget\n" + SHIFT,
        "shift[4, 256](y, x, n=512)\ny.numpy()[:, 0].tolist()",
        "%%cuda_kernel\nnonsense",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, allow_errors=True).execute()
    _, first, _, second, values, failed = (cell.outputs for cell in notebook.cells)

    static, live = first[-2:]
    assert static.data["text/plain"].endswith(" 3      3      4")
    assert "<table" in static.data["text/html"]
    models = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"]

    def children(model):
        return [models[child.removeprefix("IPY_MODEL_")] for child in model["state"]["children"]]

    box = models[live.data["application/vnd.jupyter.widget-view+json"]["model_id"]]
    (row,) = children(box)
    cards = [card["state"]["value"] for card in children(row)]
    assert [f"my_pe = {pe}" in card and "n_pes = 4" in card for pe, card in enumerate(cards)] == [
        True
    ] * 4
    assert [set(output.data) for output in second] == [{"text/plain", "text/html"}]
    assert values[0].data["text/plain"] == "[3072.0, 0.0, 1024.0, 2048.0]"
    assert (failed[0].ename, len(failed[0].traceback)) == ("CompileError", 1)


@needs_nvcc
@pytest.mark.usefixtures("on_backend")
def test_the_first_tutorial_gives_the_same_with_nvcc(tmp_path):
    text = TUTORIALS[0].read_text()
    changed = text.replace('"%%cuda_kernel', '"%%cuda_kernel --compiler nvcc')
    assert changed != text
    (path := tmp_path / "nvcc.ipynb").write_text(changed)
    assert_passes_nbval(path)
