import re

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from nvshmem_lab.api.current import notebook_pool


class Notebook:
    """An IPython shell in this process."""

    def __init__(self, shell):
        self.shell, self.names, self.error = shell, shell.user_ns, None

    def attempt(self, cell, cell_id=None):
        """Run a cell, and return the text that it shows."""
        with capture_output() as captured:
            self.error = self.shell.run_cell(cell, cell_id=cell_id).error_in_exec
        shown = captured.stdout + "".join(output.data["text/plain"] for output in captured.outputs)
        return re.sub(r"\x1b\[[\d;]*m", "", shown)

    def run(self, cell, cell_id=None):
        shown = self.attempt(cell, cell_id)
        assert self.error is None, shown
        return shown


@pytest.fixture(scope="module")
def shell(backend, shared_pools):
    while shared_pools:
        shared_pools.pop().close()
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.run_line_magic("load_ext", "nvshmem_lab")
    yield shell
    shell.run_line_magic("unload_ext", "nvshmem_lab")
    notebook_pool.stop()


@pytest.fixture
def notebook(shell, backend):
    shell.reset()
    notebook = Notebook(shell)
    notebook.run(f"import numpy as np, nvshmem_lab as nl\n%pes 2 --backend {backend}")
    return notebook
