"""The notebooks, in a real Jupyter kernel."""

import copy
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import nvshmem_lab as nl
from nvshmem_lab import tutorials
from nvshmem_lab.compiler.toolchain import installation
from tests.helpers import NBVAL, SHIFT, WHO_AM_I, needs_nvcc

COURSE = Path(__file__).parents[2] / "notebooks"
TUTORIALS = sorted(COURSE.glob("[0-9]*.ipynb"))
NEEDS = {"10": "nvshmem", "11": "triton numba nvshmem", "12": "cluster", "13": "programs"}


@pytest.fixture
def on_backend(own_backend, monkeypatch):
    if own_backend == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def nbval(path):
    command = [*NBVAL, f"--nbval-sanitize-with={COURSE / 'masks.cfg'}", path]
    return subprocess.run(command, capture_output=True, text=True)


def assert_passes_nbval(path):
    done = nbval(path)
    assert done.returncode == 0, done.stdout


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def repeated(cell):
    again = copy.deepcopy(cell)
    if cell.source.startswith("%load_ext"):  # IPython says that it is already loaded
        again.metadata.tags = ["nbval-ignore-output"]
    return again


def with_reruns(cells):
    """Each cell twice in a row, and then those of the last pool again, from the bottom up."""
    stop = [cells[-1]] if cells[-1].source == "%pes stop" else []
    cells = cells[: len(cells) - len(stop)]
    last_pool = max(n for n, cell in enumerate(cells) if cell.source.startswith("%pes"))
    twice = [each for cell in cells for each in (cell, repeated(cell))]
    return [*twice, *map(repeated, reversed(cells[last_pool + 1 :])), *stop, *map(repeated, stop)]


def assert_bears_reruns(notebook, path):
    notebook.cells = with_reruns(code_cells(notebook))
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    nbformat.write(notebook, path)
    assert_passes_nbval(path)


def is_exercise(cell):
    return "exercise" in cell.metadata.get("tags", [])


@pytest.mark.usefixtures("on_backend")
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_gives_its_saved_output_each_time_that_a_cell_runs(path, tmp_path, request):
    """Its exercises run only with --exhaustive."""
    notebook = nbformat.read(path, as_version=4)
    if not request.config.getoption("--exhaustive"):
        notebook.cells = [cell for cell in notebook.cells if not is_exercise(cell)]
    for need in NEEDS.get(path.stem[:2], "").split():
        try:
            tutorials.require(need)
        except nl.Unsupported as error:
            pytest.skip(str(error))
    assert_bears_reruns(notebook, tmp_path / path.name)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("on_backend")
def test_the_unfilled_puzzles_run_to_their_end(tmp_path):
    notebook = nbformat.read(COURSE / "puzzles.ipynb", as_version=4)
    assert str(notebook).count("not solved yet") == 2 * 10  # as text and as HTML
    assert_bears_reruns(notebook, tmp_path / "puzzles.ipynb")


@pytest.mark.parametrize(
    ("number", "missing", "extra"),
    [("10", "NVSHMEM", "cu1[23]"), ("11", "triton", "triton"), ("12", "ipyparallel", "cluster")],
)
def test_the_first_cell_says_what_to_install(number, missing, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.setattr(installation, "find_nvshmem", lambda: None)
    first = code_cells(nbformat.read(next(COURSE.glob(f"{number}_*")), as_version=4))[0]
    message = rf"this notebook needs {missing}, .* run: pip install '\.\[{extra}\]'"
    with pytest.raises(nl.Unsupported, match=message):
        exec(first.source.removeprefix("%load_ext nvshmem_lab"), {})


def test_numba_alone_is_not_enough_for_its_nvshmem_calls(monkeypatch):
    pytest.importorskip("numba_cuda", reason="the numba extra is not installed")
    monkeypatch.setitem(sys.modules, "cffi", None)
    with pytest.raises(nl.Unsupported, match=r"needs cffi, .* pip install '\.\[numba\]'"):
        tutorials.require("numba")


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
    assert "image/png" in text
    assert "## Exercise" in text


def test_the_diagrams_survive_in_nbconverts_html():
    nbconvert = pytest.importorskip("nbconvert", reason="nbconvert is not installed")
    html, _ = nbconvert.HTMLExporter().from_filename(str(COURSE / "10_under_the_hood.ipynb"))
    assert re.search(r'<img alt="A cell becomes PTX[^>]* src="data:image/png;base64,iVBOR', html)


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
