import pytest

from tests.cases import CORRECT, KERNELS, case_name


@pytest.mark.parametrize("case", CORRECT, ids=case_name)
def test_quick_build_gives_the_recorded_values(case, pool_of):
    case.assert_recorded_values(case.launch(pool_of(case.spec["pes"]), {"timeout": 25}))


@pytest.mark.parametrize("case", KERNELS, ids=case_name)
def test_full_build_gives_the_recorded_values(case, pool_of):
    result = case.launch(pool_of(case.spec["pes"]), {"timeout": 25}, build="full")
    case.assert_recorded_values(result)
