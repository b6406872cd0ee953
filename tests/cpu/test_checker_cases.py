"""The recorded cases under the checker."""

import pytest

import nvshmem_lab as nl
from tests.cases import CORRECT, FAULTY, case_name

SEEDS = range(5)


@pytest.mark.parametrize("case", FAULTY, ids=case_name)
def test_every_fault_is_reported_under_every_seed(case, cpu):
    for seed in SEEDS:
        with pytest.raises(nl.KernelFault) as caught:
            case.launch(cpu(case.spec["pes"]), {"check": True, "seed": seed, "timeout": 60})
        assert caught.value.kind in case.spec["fault"]["kinds"]
        assert set(caught.value.lines) & set(case.spec["fault"]["lines"])


@pytest.mark.parametrize("case", CORRECT, ids=case_name)
def test_a_correct_program_has_no_finding_and_gives_its_values(case, cpu):
    for seed in SEEDS:
        result = case.launch(cpu(case.spec["pes"]), {"check": True, "seed": seed, "timeout": 60})
        case.assert_recorded_values(result)
