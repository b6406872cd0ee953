"""Loads the recorded cases and the protocols."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nvshmem_lab as nl


@dataclass
class Case:
    source: Path
    spec: dict

    @property
    def name(self):
        return f"{self.source.parent.name}/{self.source.stem}"

    @property
    def compared(self):
        """The arrays whose final values are the same under every schedule."""
        if "compare" in self.spec:
            return self.spec["compare"]
        written = [arg["name"] for arg in self.spec["args"] if not arg.get("empty")]
        return [name for name in written if name not in self.spec.get("varies", [])]

    @property
    def fixed(self):
        """Its correct twin if it has a fault, and otherwise itself."""
        source = self.source.with_suffix(".fixed.cu") if "fault" in self.spec else self.source
        return type(self)(source, self.spec)

    @property
    def keywords(self):
        return {"arch": self.spec["arch"]} if "arch" in self.spec else {}

    def launch(self, pool, options=None, text=None, **keywords):
        """Launches the case, or `text` in place of its source."""
        spec = self.spec
        arguments = [_argument(pool, arg) for arg in spec["args"]]
        kernel = pool.compile(text or self.source, **self.keywords | keywords)[
            spec.get("kernel", "k")
        ]
        configured = kernel[spec["grid"], spec["block"], spec.get("shared", 0)]
        return configured.options(**options or {})(*arguments)

    def values(self, result):
        return {name: np.array(result[name]) for name in self.compared}

    def assert_recorded_values(self, result):
        for name in self.spec["compare"]:
            found = np.asarray(result[name])
            expected = np.array(self.spec["expected"][name], found.dtype)
            if self.spec["rtol"]:
                np.testing.assert_allclose(found, expected, rtol=self.spec["rtol"], err_msg=name)
            else:
                np.testing.assert_array_equal(found, expected, err_msg=name)


class ProgramCase(Case):
    """A whole program."""

    def run(self, pool, **keywords):
        spec = self.spec
        return pool.run_program(self.source, spec["args"], options=spec["options"], **keywords)


def _argument(pool, arg):
    if "value" in arg:
        return np.array(arg["value"], arg["dtype"])[()]
    allocate = pool.empty if arg.get("empty") else pool.zeros
    return allocate(arg["size"], arg["dtype"])


def _load(folder, suffix, kind=Case):
    files = sorted((Path(__file__).parent / folder).glob("*.json"))
    cases = [kind(file.with_suffix(suffix), json.loads(file.read_text())) for file in files]
    return sorted(cases, key=lambda case: case.spec["pes"])  # so that pools are seldom replaced


KERNELS = _load("kernels", ".cu")
FIXED = _load("faults", ".fixed.cu")
FAULTY = _load("faults", ".cu")
CORRECT = sorted(KERNELS + FIXED, key=lambda case: case.spec["pes"])
_HOPPER = _load("hopper", ".cu")
FAULTY_HOPPER = [case for case in _HOPPER if "fault" in case.spec]
CORRECT_HOPPER = [case.fixed for case in _HOPPER]
PROTOCOLS = _load("protocols", ".cu")
CLEAN_PROTOCOLS = [case for case in PROTOCOLS if case.spec["verdict"] == "clean"]
FAULTY_PROTOCOLS = [case for case in PROTOCOLS if case.spec["verdict"] == "fault"]
_PROGRAMS = _load("programs", ".cu", ProgramCase)
FAULTY_PROGRAMS = [case for case in _PROGRAMS if "fault" in case.spec]
CORRECT_PROGRAMS = [case.fixed for case in _PROGRAMS]


def findings_of(run):
    """What a checked run finds, raised or not, less the warnings about peer access."""
    try:
        findings = run().findings
    except nl.KernelFault as fault:
        findings = fault.findings
    return [finding for finding in findings if finding.kind != "needs-peer-access"]


def case_name(case):
    return case.name
