"""The GPU backend's start, placement, launch, cancel and recovery, on simulated machines."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nvshmem_lab as nl
from nvshmem_lab.cli import main
from nvshmem_lab.compiler.toolchain import installation
from tests.helpers import QUICK_CLUSTER, is_running, wait_until
from tests.machines.machines import GEFORCE, H100, MACHINES, Machine, apart

KERNELS = Path(__file__).with_name("kernels.cu")
GIB = 1 << 30


def with_nvshmem(pool):
    return pool.compile(KERNELS, defines={"WITH_NVSHMEM": 1})


def cards_of(pool):
    return [int(device.name.split()[1].rstrip(":")) for device in pool._devices()]


def assert_launches_and_recovers(pool):
    module, x = pool.compile(KERNELS), pool.zeros(1, "int32")
    ranks = np.arange(pool.pes, dtype=np.int32)
    right = nl.per_pe((ranks + 1) % pool.pes)
    module["store"][1, 1](x.peer(right), nl.per_pe(ranks))
    assert x.numpy().ravel().tolist() == np.roll(ranks, 1).tolist()
    before = pool.pids
    with pytest.raises(nl.LaunchTimeout, match="the arrays were kept"):
        module["spin"][1, 1].options(timeout=0.05)(x)
    assert x.numpy().ravel().tolist() == np.roll(ranks, 1).tolist()
    assert set(before).isdisjoint(pool.pids)
    assert module["store"][1, 1](x, 7)["to"].numpy().ravel().tolist() == [7] * pool.pes


@pytest.mark.parametrize(
    ("machine", "pes", "cards", "note"),
    [
        ("one T4 with no MPS", None, [0, 0], "take turns"),
        ("two GeForces", None, [0, 0], "share GPU 0, of 2, since none has peer access"),
        ("four PCIe cards", None, [0, 1, 2, 3], ""),
        ("eight on NVSwitch", None, [0, 1, 2, 3, 4, 5, 6, 7], ""),
        ("two on NVLink", 3, [0, 0, 0], "3 PEs cannot be spread evenly"),
        ("MIG", None, [0, 0], "MIG slices cannot reach each other"),
        ("Blackwell", None, [0, 1], ""),
    ],
)
def test_a_pool_starts_launches_and_recovers(simulate, caplog, machine, pes, cards, note):
    simulate(machine)
    with nl.Pool(pes) as pool:
        assert (pool.backend, cards_of(pool)) == ("gpu", cards)
        assert_launches_and_recovers(pool)
    notes = [each for each in caplog.messages if "[cu13]" not in each]
    assert [note in each for each in notes] == ([True] if note else [])


def test_two_hosts(simulate, monkeypatch, tmp_path):
    ipyparallel = pytest.importorskip("ipyparallel", reason="the cluster extra is not installed")
    simulate("two on NVLink")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    with ipyparallel.Cluster(n=4, **QUICK_CLUSTER) as client:
        for number in client.ids:  # they register in no order of their hosts
            client[number].execute(
                f"import os, socket; os.environ['FAKE_HOST'] = '{number % 2}';"
                f"socket.gethostname = lambda: 'node{number % 2}'",
                block=True,
            )
        with nl.Pool(cluster=client) as pool:
            with pytest.raises(nl.PoolError, match="neither peer access nor a network"):
                pool.zeros(1)
            client[:].execute("os.environ['FAKE_NETWORK'] = '1'", block=True)
            assert cards_of(pool) == [0, 1, 0, 1]
            assert pool.run(lambda: os.environ["FAKE_HOST"]) == ["0", "0", "1", "1"]
            assert_launches_and_recovers(pool)


def test_a_wait_is_cancelled_and_a_crash_replaces_the_workers(simulate, tmp_path):
    simulate(Machine([H100._replace(has_multicast=True)]))
    with nl.Pool(2) as pool:
        module, x, workers = with_nvshmem(pool), pool.zeros(1, "int32"), pool.pids
        (tmp_path / "clients").write_text(" ".join(map(str, workers)))
        with pytest.raises(nl.LaunchTimeout, match=r"flag\[0\] == 1"):
            module["wait_for_flag"][1, 1].options(timeout=0.1)(x)
        assert module["shift"][1, 1](x)["x"].numpy().ravel().tolist() == [1, 0]
        assert pool.pids == workers
        with pytest.raises(nl.KernelFault, match="ILLEGAL_ADDRESS"):
            module["crash"][1, 1](x)
        with pytest.raises(nl.ArrayLost):
            x.numpy()
        assert module["count"][1, 1](pool.zeros(1, "int32"))["total"].numpy()[0] == 2
    told = (tmp_path / "mps.log").read_text().splitlines()
    assert {f"terminate_client 1 {pid}" for pid in workers} <= set(told)
    assert told[-1] == "quit"


def test_what_a_worker_started_ends_with_it_under_mps(simulate):
    def start_sleeper():
        return subprocess.Popen(["sleep", "25"]).pid

    simulate(Machine([H100]))
    with nl.Pool(3) as pool:
        sleepers = pool.run(start_sleeper)
    wait_until(lambda: not any(map(is_running, sleepers)), seconds=10)


def test_only_a_kernel_with_atomics_is_refused_over_pcie(simulate, monkeypatch):
    simulate("four PCIe cards")
    with nl.Pool(2) as pool:
        module, x = with_nvshmem(pool), pool.zeros(1, "int32")
        with pytest.raises(nl.Unsupported, match=r"count calls an NVSHMEM atomic.*over PCIe"):
            module["count"][1, 1](x)
        assert module["shift"][1, 1](x)["x"].numpy().ravel().tolist() == [1, 0]
    monkeypatch.setenv("NVSHMEM_REMOTE_TRANSPORT", "ibrc")  # as the message advises
    monkeypatch.setenv("FAKE_NETWORK", "1")
    with nl.Pool(2) as pool:
        assert with_nvshmem(pool)["count"][1, 1](pool.zeros(1, "int32"))["total"].numpy()[0] == 2


def test_a_team_without_mps_is_refused_and_nothing_is_lost(simulate):
    simulate("one T4 with no MPS")
    with nl.Pool() as pool:
        x = pool.full(1, 3)
        with pytest.raises(nl.Unsupported, match=r"a team cannot work here.*without MPS"):
            pool.team(0, 1, 2)
        assert x.numpy().ravel().tolist() == [3, 3]


def test_every_team_fits_with_multicast(simulate):
    simulate("eight on NVSwitch")
    with nl.Pool(2) as pool:
        assert len({int(team._handles[0]) for team in [pool.team() for _ in range(16)]}) == 16


def test_freed_memory_can_be_allocated_again_and_so_can_more(simulate):
    simulate("two on NVLink")
    with nl.Pool(2) as pool:
        kept = pool.full(1, 3)
        for gibibytes in (48, 48, 70, 10):
            pool.empty(gibibytes * GIB, "uint8").free()
        with pytest.raises(nl.PoolError, match="the symmetric heap is full"):
            pool.empty(80 * GIB, "uint8")
        assert kept.numpy().ravel().tolist() == [3, 3]


def test_a_fixed_heap_is_sized_for_the_card_unless_the_user_sizes_it(simulate, monkeypatch):
    simulate("two GeForces")
    with nl.Pool() as pool:
        large = pool.empty(5 * GIB, "uint8")
        with pytest.raises(nl.PoolError, match="the symmetric heap is full"):
            pool.empty(5 * GIB, "uint8")
        assert large[:1].numpy().shape == (2, 1)
    monkeypatch.setenv("NVSHMEM_SYMMETRIC_SIZE", str(11 * GIB))
    with nl.Pool() as pool:
        assert pool.empty(10 * GIB, "uint8").shape == (10 * GIB,)


def test_memory_from_nvshmem_malloc_in_python_is_symmetric(simulate):
    def allocate():
        import nvshmem.bindings

        return nvshmem.bindings.malloc(GIB) + GIB - 4

    simulate("two on NVLink")
    with nl.Pool() as pool:
        launch, out = with_nvshmem(pool)["is_symmetric"][1, 1], pool.zeros(1, "int32")
        ends = np.array(pool.run(allocate), np.uint64)
        assert launch(out, nl.per_pe(ends))["out"].numpy().all()
        assert not launch(out, nl.per_pe(ends + np.uint64(GIB)))["out"].numpy().any()


@pytest.mark.parametrize(
    ("variable", "value", "error", "words"),
    [
        ("NVSHMEM_DISABLE_P2P", "1", nl.Unsupported, "NVSHMEM_DISABLE_P2P turns peer access off"),
        ("FAKE_STATUS", "7", nl.PoolError, "NVSHMEMX_ERROR_INTERNAL: a call of the driver"),
    ],
)
def test_a_start_that_fails_says_why(simulate, monkeypatch, variable, value, error, words):
    simulate("two on NVLink")
    monkeypatch.setenv(variable, value)
    with nl.Pool() as pool, pytest.raises(error, match=words):
        pool.zeros(1)


def test_blackwell_with_cuda_12_is_refused_at_once(simulate, caplog):
    if installation.cuda_major() != 12:
        pytest.skip("it needs the cu12 extra")
    simulate("Blackwell")
    with nl.Pool() as pool, pytest.raises(nl.Unsupported, match=r"no machine code.*\[cu13\]"):
        with_nvshmem(pool)
    assert "will be refused" in caplog.text


@pytest.mark.parametrize(
    ("machine", "lines"),
    [
        ("two GeForces", ["24 GiB, no GPUDirect", "0  .  -", "2 PEs on GPU 0, with a fixed heap"]),
        ("four PCIe cards", ["1  P  .  P  P", "atomics are refused"]),
        ("eight on NVSwitch", ["VMM, multicast", "0  .  A  A", "8 PEs on GPUs 0, 1"]),
        ("MIG", ["a MIG slice", "MIG slices cannot reach"]),
    ],
)
def test_doctor_shows_the_topology_and_what_follows(simulate, capsys, machine, lines):
    simulate(machine)
    assert main(["doctor"]) == 0
    shown = capsys.readouterr().out
    assert [line for line in lines if line not in shown] == []


@pytest.mark.parametrize(
    ("machine", "extra"),
    [
        (MACHINES["Blackwell"], "cu13"),
        (Machine(apart(GEFORCE, 1), driver=12080), "cu12"),
        (Machine([H100._replace(name="V100", major=7)]), "cu12"),
    ],
)
def test_make_picks_the_extra_that_suits(simulate, machine, extra):
    simulate(machine)
    command = ["make", "--dry-run", "--always-make", "demo", f"PYTHON={sys.executable}"]
    outside_make = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "CUDA")}
    shown = subprocess.check_output(command, cwd=KERNELS.parents[2], env=outside_make, text=True)
    assert f"--editable '.[{extra}]'" in shown


def test_a_pool_starts_the_background_build_for_its_card(simulate, monkeypatch):
    started = []
    monkeypatch.setattr(
        "nvshmem_lab.backends.gpu.host.backend.prebuild_in_background", started.append
    )
    simulate("one T4 with no MPS")
    nl.Pool(1, "gpu").close()
    assert started == ["sm_75"]
