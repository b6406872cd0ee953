from pathlib import Path

import numpy as np

import nvshmem_lab as nl
from nvshmem_lab.compiler.program import load
from tests.helpers import SHIFT

# Never write this file again: it stands for those that users have.
VERSION_1 = Path(__file__).with_name("version_1.nvlab")


def test_a_saved_program_runs(pool, tmp_path):
    nl.compile(SHIFT, arch=pool.arch).save(tmp_path / "shift.nvlab")
    shift = pool.load(load(tmp_path / "shift.nvlab"))["shift"]
    result = shift[1, 1](src=pool.scatter(np.arange(4, dtype=np.float32)), n=1)
    assert result["dst"].tolist() == [[3], [0], [1], [2]]


def test_version_1_of_the_format_still_runs(pool):
    result = pool.load(load(VERSION_1))["number<int>"][1, 3]()
    assert result["out"].tolist() == [[7, 107, 207]] * 4
