"""Kernels made of Ampere's and Hopper's instructions, with the values that an H100 gave."""

import pytest

import nvshmem_lab as nl
from tests.cases import CORRECT_HOPPER, FAULTY_HOPPER, case_name


@pytest.mark.parametrize("case", CORRECT_HOPPER, ids=case_name)
def test_a_case_gives_the_recorded_values_and_checks_clean(pool_of, case):
    pool = pool_of(case.spec["pes"])
    late = [{"delivery": "late"}] if pool.backend == "cpu" else []
    for options in [{}, {"seeds": 2}, *late]:
        result = case.launch(pool, options | {"timeout": 60})
        case.assert_recorded_values(result)
        assert [each for each in result.findings if each.kind != "needs-peer-access"] == []


@pytest.mark.parametrize("case", FAULTY_HOPPER, ids=case_name)
def test_a_cases_fault_is_named(pool_of, case):
    with pytest.raises(nl.KernelFault) as caught:
        case.launch(pool_of(case.spec["pes"]), {"check": True, "timeout": 60})
    assert caught.value.kind in case.spec["fault"]["kinds"]
    assert set(caught.value.lines) & set(case.spec["fault"]["lines"])
