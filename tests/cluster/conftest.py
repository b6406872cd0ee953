"""Here the `pool` of the behavioural tests runs on real ipyparallel engines."""

import os
import shutil
import sysconfig

import pytest

import nvshmem_lab as nl
from tests.helpers import OPEN_MPI_SETTINGS, QUICK_CLUSTER

ipyparallel = pytest.importorskip("ipyparallel", reason="the cluster extra is not installed")


@pytest.fixture(scope="module", autouse=True)
def surroundings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        patch.setenv("PATH", sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
        # A cluster's PEs would look for a network, which a test machine need not have.
        patch.setenv("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "lo")
        patch.setenv("NVSHMEM_REMOTE_TRANSPORT", "none")
        for name, value in OPEN_MPI_SETTINGS.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module", params=["local", pytest.param("mpi", marks=pytest.mark.exhaustive)])
def client(request, surroundings):
    if request.param == "mpi" and not shutil.which("mpiexec"):
        pytest.skip("mpiexec is not on PATH")
    with ipyparallel.Cluster(engines=request.param, n=4, **QUICK_CLUSTER) as client:
        yield client


@pytest.fixture(scope="module")
def shared_pools(backend, client):
    pools = []
    yield pools
    for pool in pools:
        pool.close()


@pytest.fixture
def pool_of(backend, client, shared_pools):
    def get(pes):
        if pes > 4:
            pytest.skip("the test cluster has 4 engines")
        if not shared_pools or shared_pools[0].pes != pes:
            while shared_pools:
                shared_pools.pop().close()
            shared_pools.append(nl.Pool(pes, backend, cluster=client))
        return shared_pools[0]

    return get
