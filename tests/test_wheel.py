"""What a user gets who installs the package, and has no clone."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import nvshmem_lab as nl
from tests.helpers import NBVAL

ROOT = Path(__file__).parents[1]
EXTENSION = f"nvshmem_lab-{nl.__version__}.data/data/share/jupyter/labextensions/nvshmem-lab"


def contents(folder, *patterns):
    paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
    assert paths, f"{folder} has no {patterns}"
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "unpacked")
    return folder / "unpacked"


def test_it_holds_the_cuda_sources(unpacked):
    patterns = ("**/*.cu", "**/*.cuh", "**/*.h", "**/*.in")
    assert contents(unpacked / "nvshmem_lab", *patterns) == contents(
        ROOT / "nvshmem_lab", *patterns
    )


def test_it_holds_the_lab_extension(unpacked):
    assert contents(unpacked / EXTENSION, "**/*") == contents(ROOT / "labextension", "**/*")
    package = json.loads((unpacked / EXTENSION / "package.json").read_text())
    assert package["version"] == nl.__version__


def test_it_can_copy_out_the_tutorials(unpacked, tmp_path):
    # -S keeps the clone's own editable install off the path.
    command = [sys.executable, "-BS", "-m", "nvshmem_lab.cli", "tutorials", tmp_path]
    subprocess.run(command, cwd=unpacked, check=True)
    assert contents(tmp_path, "*") == contents(ROOT / "notebooks", "*.ipynb")


def test_it_runs_the_first_tutorial_away_from_the_clone(unpacked, tmp_path):
    first = min((unpacked / "nvshmem_lab/notebooks").glob("*.ipynb"))
    notebook = json.loads(first.read_text())
    proof = f"import nvshmem_lab; assert nvshmem_lab.__file__.startswith({str(unpacked)!r})"
    notebook["cells"][1]["source"].append(f"\n{proof}")
    (tmp_path / first.name).write_text(json.dumps(notebook))
    command = [*NBVAL, first.name]
    settings = {"PYTHONPATH": f"{unpacked}:{ROOT}", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
