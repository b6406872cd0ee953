import os
import signal
from fnmatch import fnmatch
from pathlib import Path

import pytest

import nvshmem_lab as nl
from nvshmem_lab.backends.gpu.host.backend import gpu_problem

pytest_plugins = ["tests.kernel_sockets"]

# Not the user's own cache, but one that lasts: NVSHMEM's wrappers take minutes to build.
os.environ.setdefault("NVSHMEM_LAB_CACHE", str(Path(__file__).parents[1] / ".test_cache"))
os.environ.setdefault("NVSHMEM_LAB_PREBUILD", "0")

# A shell starts a background job with interrupts ignored, and many tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

BACKENDS = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]

# What `make test` leaves to `make test-slow`, as patterns of paths under tests/.
SLOW = """
    browser/* cluster/* instructions/* machines/* programs/* puzzles/* test_selftest.py test_wheel.py
    behaviour/test_binaries.py behaviour/test_export.py behaviour/test_hopper*.py
    behaviour/test_numba.py behaviour/test_sass.py behaviour/test_triton*.py
    compiler/test_detection.py compiler/test_device_api.py compiler/test_headers.py
    compiler/test_precompiled.py compiler/test_sites.py compiler/test_source*.py
    compiler/test_wrappers.py cpu/test_backend.py cpu/test_mutants.py cpu/test_protocols.py
    notebook/test_program_cells.py notebook/test_tutorials.py pool/test_crashes.py
""".split()


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the slowest tests")


def pytest_itemcollected(item):
    if any(fnmatch(item.path, f"*/tests/{pattern}") for pattern in SLOW):
        item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--exhaustive"):
        pytest.skip("too slow for every run: use `make test-full`")
    if item.get_closest_marker("gpu") and (problem := gpu_problem()):
        pytest.skip(f"needs a GPU: {problem}")


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def shared_pools(backend):
    """At most one pool, kept from test to test because starting one takes seconds."""
    pools = []
    yield pools
    for pool in pools:
        pool.close()


@pytest.fixture
def pool_of(backend, shared_pools):
    def get(pes):
        if not shared_pools or shared_pools[0].pes != pes:
            while shared_pools:
                shared_pools.pop().close()
            shared_pools.append(nl.Pool(pes, backend))
        return shared_pools[0]

    return get


@pytest.fixture
def pool(pool_of):
    return pool_of(4)


@pytest.fixture
def cpu_only(backend):
    if backend != "cpu":
        pytest.skip("only the CPU backend behaves so")


@pytest.fixture
def gpu_only(backend):
    if backend != "gpu":
        pytest.skip("only a GPU behaves so")


@pytest.fixture
def cpu_pool(cpu_only, pool):
    return pool


@pytest.fixture
def gpu_pool(gpu_only, pool):
    return pool


@pytest.fixture
def own_backend(backend, shared_pools):
    """The backend, for a test that starts its own pools."""
    while shared_pools:
        shared_pools.pop().close()
    return backend


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NVSHMEM_LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
