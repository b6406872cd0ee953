"""Loads the recorded cases."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass
class Case:
    source: Path
    spec: dict

    @property
    def name(self):
        return f"{self.source.parent.name}/{self.source.stem}"

    def launch(self, pool, options=None, **keywords):
        spec = self.spec
        arguments = [
            np.array(arg["value"], arg["dtype"])[()]
            if "value" in arg
            else pool.zeros(arg["size"], arg["dtype"])
            for arg in spec["args"]
        ]
        kernel = pool.compile(self.source, **keywords)[spec["kernel"]]
        return kernel[spec["grid"], spec["block"], spec["shared"]].options(**options or {})(
            *arguments
        )

    def assert_recorded_values(self, result):
        for name in self.spec["compare"]:
            found = np.asarray(result[name])
            expected = np.array(self.spec["expected"][name], found.dtype)
            if self.spec["rtol"]:
                np.testing.assert_allclose(found, expected, rtol=self.spec["rtol"], err_msg=name)
            else:
                np.testing.assert_array_equal(found, expected, err_msg=name)


def _load(folder, suffix):
    files = sorted((Path(__file__).parent / folder).glob("*.json"))
    cases = [Case(file.with_suffix(suffix), json.loads(file.read_text())) for file in files]
    return sorted(cases, key=lambda case: case.spec["pes"])  # so that pools are seldom replaced


KERNELS = _load("kernels", ".cu")
FIXED = _load("faults", ".fixed.cu")
FAULTY = _load("faults", ".cu")
CORRECT = sorted(KERNELS + FIXED, key=lambda case: case.spec["pes"])


def case_name(case):
    return case.name
