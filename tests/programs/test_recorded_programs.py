import numpy as np
import pytest

import nvshmem_lab as nl
from tests.cases import CORRECT_PROGRAMS, FAULTY_PROGRAMS, case_name
from tests.helpers import needs_nvcc

pytestmark = needs_nvcc


def outcome_of(case, pool, **keywords):
    try:
        return case.run(pool, timeout=60, **keywords)
    except nl.ProgramError as error:
        return error.result


@pytest.mark.parametrize("case", CORRECT_PROGRAMS, ids=case_name)
def test_a_program_prints_what_the_gpu_printed_and_checks_clean(pool_of, case):
    pool, expected = pool_of(case.spec["pes"]), case.spec["expected"]
    plain = outcome_of(case, pool)
    observed = outcome_of(case, pool, check=True, trace=True)
    for result in (plain, observed):
        assert result.stdout == expected["stdout"]
        assert result.exit_codes == expected["exit_codes"]
        assert [each for each in result.findings if each.kind != "needs-peer-access"] == []
    assert plain.trace is None
    assert observed.trace.events.size
    assert np.all(observed.trace.events.end_us >= observed.trace.events.start_us)
    assert observed.trace.timeline().svg()


@pytest.mark.parametrize("case", FAULTY_PROGRAMS, ids=case_name)
def test_a_programs_fault_is_named(pool_of, case):
    with pytest.raises(nl.KernelFault) as caught:
        case.run(pool_of(case.spec["pes"]), check=True, timeout=60)
    assert caught.value.kind in case.spec["fault"]["kinds"]
    assert set(caught.value.lines) & set(case.spec["fault"]["lines"])
    assert len(caught.value.result.stdout) == case.spec["pes"]
