import importlib.util
import shutil
from pathlib import Path

import pytest

FIRST_TUTORIAL = Path(__file__).parents[2] / "notebooks" / "01_who_am_i.ipynb"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """JupyterLab, with a copy of the first tutorial open."""
    if not all(map(importlib.util.find_spec, ["jupyterlab", "playwright"])):
        pytest.skip("needs JupyterLab and Playwright: pip install --editable '.[browser]'")
    from tests.browser.lab import CHROMIUM, jupyter_lab

    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # a failure must not leave a GPU spinning
    shutil.copy(FIRST_TUTORIAL, tmp_path)
    with jupyter_lab(tmp_path) as lab:
        lab.open(FIRST_TUTORIAL.name)
        yield lab
