"""The manual against the code."""

import re
import runpy
from pathlib import Path

import pytest

from nvshmem_lab.notebook.flags import cuda_kernel_flags, on_pes_flags, pes_flags

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def test_the_coverage_table_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "device_api_page.py"))
    text = script["PAGE"].read_text()
    assert text == script["refreshed"](text), "run: python scripts/device_api_page.py"


def test_every_flag_is_in_the_manual():
    parsers = cuda_kernel_flags(), pes_flags(), on_pes_flags()
    flags = {flag for parser in parsers for flag in parser._option_string_actions}
    assert flags <= set(re.findall(r"--?[\w-]+", (DOCS / "magics.md").read_text()))


@pytest.mark.parametrize("page", ["python-api.md", "compiler.md", "timing.md", "python-on-pes.md"])
def test_a_pages_example_runs(page):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    exec(example, {})
