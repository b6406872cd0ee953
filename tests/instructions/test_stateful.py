"""Loads, stores, atomics, barriers and warp instructions against what a GPU gave."""

import numpy as np
import pytest

import nvshmem_lab as nl
from tests.instructions import stateful

VARIANTS = stateful.variants()
# These have hundreds each, which cross a few orderings, scopes and types.
NUMEROUS = ["atom", "ld", "red", "st"]
FAMILIES = sorted({opcode.split(".")[0] for opcode in VARIANTS})


@pytest.mark.parametrize(
    ("name", "step"),
    [(name, 7 if name in NUMEROUS else 1) for name in FAMILIES]
    + [pytest.param(name, 1, marks=pytest.mark.exhaustive) for name in NUMEROUS],
)
def test_variants_give_the_recorded_bits(name, step):
    recording = np.load(stateful.RECORDING)
    recorded = dict(zip(recording["opcodes"], recording["results"], strict=True))
    illegal = set(recording["illegal"])
    opcodes = [each for each in VARIANTS if each.split(".")[0] == name and each not in illegal]
    opcodes = opcodes[::step]
    assert opcodes
    with nl.Pool(1, "cpu") as pool:
        results = np.concatenate([stateful.run(pool, batch) for batch in stateful.batches(opcodes)])
    wrong = {
        opcode: np.flatnonzero((found != recorded[opcode]).any(axis=(1, 2)))[:4].tolist()
        for opcode, found in zip(opcodes, results, strict=True)
        if not np.array_equal(found, recorded[opcode])
    }
    assert not wrong, f"variants, each with its first threads that differ: {wrong}"
