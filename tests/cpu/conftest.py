import pytest

import nvshmem_lab as nl


@pytest.fixture(scope="package")
def cpu_pools():
    pools = {}
    yield pools
    for pool in pools.values():
        pool.close()


@pytest.fixture
def cpu(cpu_pools):
    """Gives a CPU pool of so many PEs."""

    def get(pes=2):
        if pes not in cpu_pools:
            cpu_pools[pes] = nl.Pool(pes, "cpu")
        return cpu_pools[pes]

    return get
