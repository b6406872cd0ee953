"""Clusters that the notebook starts, and engines that cannot serve."""

import contextlib
import os
import signal
import subprocess
import sys

import ipyparallel
import psutil
import pytest
from traitlets.config import Config

import nvshmem_lab as nl
from nvshmem_lab.workers.cluster import host_info
from tests.cluster.helpers import assert_a_ring_works
from tests.helpers import QUICK_CLUSTER, is_running, wait_until

NOTEBOOK = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext nvshmem_lab\\n%pes 2 --backend cpu --cluster local").raise_error()
print("ready", flush=True)
sys.stdin.read()
"""
FAR_NOTEBOOK = """
import sys, time, ipyparallel, nvshmem_lab as nl
from nvshmem_lab.workers.cluster import host_info
host_info._machine = lambda: "another host"
pool = nl.Pool(2, "cpu", cluster=ipyparallel.Cluster.from_file(sys.argv[1]))
pids = pool.pids
time.sleep(4)
assert pool.pids == pids and pool.zeros(1).numpy().shape == (2, 1)
print(*pids, flush=True)
sys.stdin.read()
"""

# As Open MPI's does, it lets the other ranks live on for a while when one has died.
SLOW_MPIEXEC = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
command = [word for word in sys.argv[3:] if word != "--mpi"]
ranks = [subprocess.Popen(command) for _ in range(int(sys.argv[2]))]
try:
    os.wait()
    time.sleep(3)
finally:
    for rank in ranks:
        rank.terminate()
"""


def notebook(script, *arguments, **settings):
    command = [sys.executable, "-c", script, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | settings, text=True, **pipes)


def test_a_killed_notebook_takes_the_cluster_that_it_started_with_it():
    with notebook(NOTEBOOK) as process:
        assert "2 PEs, cpu backend" in process.stdout.readline()
        assert process.stdout.readline() == "ready\n"
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        assert len(family) >= 5  # a controller, two engines and their workers
        process.kill()
    wait_until(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize("client", ["local"], indirect=True)
def test_a_lease_keeps_a_far_notebooks_workers_only_while_it_lives(client):
    with notebook(FAR_NOTEBOOK, client.cluster.cluster_file, NVSHMEM_LAB_LEASE="3") as process:
        first, second = map(int, process.stdout.readline().split())
        process.kill()
    wait_until(lambda: not is_running(first) and not is_running(second))
    assert len(client[:].apply_sync(os.getpid)) == 4


@pytest.mark.parametrize("client", ["local"], indirect=True)
def test_a_pool_takes_every_engine_unless_told_and_leaves_them_running(client, monkeypatch):
    with nl.Pool(backend="cpu", cluster=client) as pool:
        assert len(workers := pool.pids) == 4
    assert not any(map(is_running, workers))
    with pytest.raises(nl.PoolError, match="5 PEs need an engine each, and the cluster has 4"):
        nl.Pool(5, cluster=client)
    monkeypatch.setattr(host_info, "__version__", "9.9")
    with pytest.raises(nl.Unsupported, match=f"nvshmem_lab is 9.9 here.* and {nl.__version__} on"):
        nl.Pool(cluster=client)


@pytest.mark.parametrize(("pes", "is_running_already"), [(3, True), (2, True), (2, False)])
def test_no_engine_of_an_mpiexec_that_has_lost_one_is_used_again(pes, is_running_already, tmp_path):
    pytest.importorskip("mpi4py", reason="mpi4py is not installed")
    (mpiexec := tmp_path / "mpiexec.py").write_text(SLOW_MPIEXEC)
    config = Config({"MPILauncher": {"mpi_cmd": [sys.executable, str(mpiexec)]}})
    cluster = ipyparallel.Cluster(engines="mpi", n=3, config=config, **QUICK_CLUSTER)
    with (
        cluster if is_running_already else contextlib.nullcontext(cluster) as given,
        nl.Pool(pes, "cpu", cluster=given) as pool,
    ):
        engine = pool.run(os.getppid)[1]
        first_mpiexec = psutil.Process(engine).ppid()
        os.kill(engine, signal.SIGKILL)
        with pytest.raises(nl.PoolError, match=r"engine \d+ was lost"):
            pool.zeros(1).numpy()
        assert first_mpiexec not in {psutil.Process(pid).ppid() for pid in pool.run(os.getppid)}
        assert_a_ring_works(pool)


@pytest.mark.parametrize(
    ("cluster", "cause"), [("slrum", "The launchers are .*slurm"), (4, "not int")]
)
def test_what_is_no_cluster_is_named(cluster, cause):
    with pytest.raises(nl.ArgumentError, match=cause):
        nl.Pool(cluster=cluster)


def test_cpu_pes_refuse_two_hosts_or_a_lesser_processor():
    ours = host_info.own_host_info()
    with pytest.raises(nl.Unsupported, match=r"on one host.*, node2"):
        host_info.require_fit_for_cpu_pes(ours, [ours, ours._replace(host="node2", machine="2")])
    with pytest.raises(nl.Unsupported, match="lacks avx9"):
        host_info.require_fit_for_cpu_pes(
            ours._replace(processor=ours.processor | {"avx9"}), [ours]
        )
