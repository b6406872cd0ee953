"""Records what a GPU computes: python -m tests.instructions.recording [FILE]"""

import sys
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import nvshmem_lab as nl
from tests.instructions import operands, probes

PATH = Path(__file__).with_name("recorded.npz")


def key_of(probe):
    return f"{probe.text} -> {probe.result}"


def save(path, operands_of, results):
    """An .npz, but with LZMA: its long memory finds the many variants that agree."""
    groups = defaultdict(dict)
    for probe, values in results.items():
        groups[probe.sources][key_of(probe)] = values
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for sources, rows in groups.items():
            arrays = {
                "operands": operands_of(sources),
                "probes": np.array(list(rows), "S"),
                "results": np.array(list(rows.values())),
            }
            for name, array in arrays.items():
                with archive.open(f"{' '.join(sources)}/{name}.npy", "w") as file:
                    np.save(file, array)


class Recording:
    def __init__(self, path=PATH):
        with np.load(path) as archive:
            self._arrays = dict(archive)
        self._results = {
            key.decode(): row
            for name, keys in self._arrays.items()
            if name.endswith("/probes")
            for key, row in zip(
                keys, self._arrays[name.replace("/probes", "/results")], strict=True
            )
        }

    def operands(self, sources):
        return self._arrays[f"{' '.join(sources)}/operands"]

    def results(self, probe):
        return self._results.get(key_of(probe))


def record(path, opcodes):
    every = [probe for opcode in opcodes for probe in probes.probes_of(opcode)]
    with nl.Pool(1, "gpu") as pool:
        save(path, operands.generate, probes.run(pool, every, operands.generate))
    print(f"recorded {len(every)} probes of {len(opcodes)} variants in {path}")


if __name__ == "__main__":
    record(sys.argv[1] if sys.argv[1:] else PATH, probes.supported_opcodes())
