"""A long launch shows how each PE stands, and leaves no trace in a notebook's saved text."""

import sys

import nbclient
import nbformat
import pytest

import nvshmem_lab as nl
from nvshmem_lab.runtime import supervisor
from nvshmem_lab.support import notices
from tests.helpers import SPIN
from tests.notebook.test_tutorials import assert_passes_nbval
from tests.pool.scripted import SOURCE, ScriptedBackend


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setattr(supervisor, "_QUIET_SECONDS", 0.2)
    monkeypatch.setattr(supervisor, "_REFRESH_SECONDS", 0.05)
    with nl.Pool(backend=ScriptedBackend(3)) as pool:
        yield pool.compile(SOURCE)


def run_until_timeout(module, kernel):
    with pytest.raises(nl.LaunchTimeout) as caught:
        module[kernel][1, 1].options(timeout=1)(1)
    return str(caught.value)


@pytest.mark.parametrize(
    ("kernel", "state"),
    [
        ("hang", "PE 1 is running; PEs 0 and 2 have finished"),
        ("wait", "PE 1, line 2: waits for flag[0] == 1; PEs 0 and 2 have finished"),
    ],
)
def test_a_terminal_gets_an_occasional_line(module, capsys, monkeypatch, kernel, state):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(notices, "_TERMINAL_SECONDS", 3600)
    run_until_timeout(module, kernel)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"{kernel}<<<1, 1>>> after ")
    assert line.endswith(f" s: {state}")


def test_a_log_file_gets_nothing(module, capsys):
    run_until_timeout(module, "hang")
    assert capsys.readouterr() == ("", "")


def test_a_late_status_is_not_taken_for_an_arrays_contents(module):
    x = module.pool.array([1, 2, 3])
    assert "arrays were kept" in run_until_timeout(module, "dawdle")
    assert x.numpy().tolist() == [[1, 2, 3]] * 3


def test_a_notebook_gets_one_widget_that_is_updated_and_closed(tmp_path):
    cells = [
        "%load_ext nvshmem_lab\nimport contextlib, nvshmem_lab as nl\n"
        "from nvshmem_lab.runtime import supervisor\n"
        "supervisor._QUIET_SECONDS = supervisor._REFRESH_SECONDS = 0.2",
        f"%%cuda_kernel spin<<<1, 1>>>(who=-1) --backend cpu --quiet\n{SPIN}",
        "with contextlib.suppress(nl.LaunchTimeout):\n    spin[1, 1].options(timeout=2)(who=1)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client, messages = nbclient.NotebookClient(notebook), []
    process = client.process_message
    client.process_message = lambda message, *rest: (
        messages.append(message),
        process(message, *rest),
    )[1]
    client.execute()

    (output,) = notebook.cells[-1].outputs
    (view,) = output.data.values()
    ours = [each for each in messages if each["content"].get("comm_id") == view["model_id"]]
    texts = [each["content"]["data"]["state"]["value"] for each in ours[1:-1]]
    assert len(texts) >= 2
    assert "PE 1 is running; PE 0 has finished" in texts[-1]
    assert ours[-1]["msg_type"] == "comm_close"

    for cell in notebook.cells:  # as if saved on a machine where the launch was quick
        cell.outputs = []
    nbformat.write(notebook, tmp_path / "quick.ipynb")
    assert_passes_nbval(tmp_path / "quick.ipynb")
