import pytest

import nvshmem_lab as nl
from tests.cases import KERNELS, case_name


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", ["quick", "full"])
@pytest.mark.parametrize("case", KERNELS, ids=case_name)
def test_every_case_links(case, build):
    program = nl.compile(case.source, build=build)
    assert program.build == build
    assert program.symbol(case.spec["kernel"]).encode() in program.image
