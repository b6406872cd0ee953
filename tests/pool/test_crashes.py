"""Whatever happens, it works or the error is clear, the next launch works, and nothing is left.

How soon each error comes is measured by benchmarks/crashes.py.
"""

import contextlib
import errno
import gc
import multiprocessing
import os
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import nvshmem_lab as nl
from nvshmem_lab.api.pool import MAX_PES
from nvshmem_lab.backends.contract import OUTPUT_LIMIT
from nvshmem_lab.compiler.frontend.source import MAX_SOURCE_BYTES
from nvshmem_lab.compiler.toolchain.cache import Cache, cache_key
from nvshmem_lab.compiler.toolchain.nvcc import capture
from nvshmem_lab.programs.build.tools import find_mpi
from nvshmem_lab.support.scratch import scratch_folder
from tests.helpers import (
    assert_no_new_shared_memory,
    is_running,
    needs_nvcc,
    shared_memory_files,
    wait_until,
)
from tests.pool.crashes import (
    CASES,
    PROGRAM_CASES,
    SOURCE,
    Scene,
    interrupted_compile,
    signalled_program,
    slow_source,
)
from tests.pool.gate import VICTIM
from tests.programs import SOURCES

ME = psutil.Process()


def belongings():
    gc.collect()
    return set(ME.children(recursive=True)), ME.num_fds()


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    children, descriptors = belongings()
    shared_files = shared_memory_files()
    yield
    children_now, descriptors_now = belongings()
    assert children_now <= children
    assert descriptors_now <= descriptors
    assert_no_new_shared_memory(shared_files)
    assert not list(scratch.iterdir())


@pytest.fixture
def scene(request, tmp_path):
    scene = Scene(getattr(request, "param", "cpu"), tmp_path)
    with scene.pool:
        yield scene
        assert scene.pool.closed or scene.marks() == [0, 1]


def fresh_source():
    """One that no cache has seen."""
    return f"__global__ void k(int* x) {{ *x = 7 + {int.from_bytes(os.urandom(3))} * *x; }}"


@pytest.mark.parametrize(
    ("scene", "point", "number"),
    [pytest.param(*case, marks=[pytest.mark.gpu] * (case[0] == "gpu")) for case in CASES],
    indirect=["scene"],
    ids=lambda v: getattr(v, "name", v),
)
def test_a_signal(scene, point, number):
    error = scene.play(point, number).error
    if number == signal.SIGINT:
        assert isinstance(error, KeyboardInterrupt)
    else:
        assert isinstance(error, nl.PoolError)
        assert (error.pe, error.signal) == (VICTIM, number.name)
        assert f"PE {VICTIM}: its worker" in str(error)
    assert scene.marks() == [0, 1]

    died_with_its_worker = number != signal.SIGINT and scene.pool.backend != "cpu"
    if point == "starting" or died_with_its_worker:
        with pytest.raises(nl.ArrayLost):
            scene.x.numpy()
    else:
        np.testing.assert_array_equal(scene.x.numpy(), [np.arange(scene.x.size)] * 2)


@needs_nvcc
@pytest.mark.parametrize(("target", "number", "kind"), PROGRAM_CASES)
def test_a_signal_during_a_whole_program(scene, target, number, kind):
    error = signalled_program(scene, target, number).error
    assert type(error) is kind
    assert ("was interrupted" if number == signal.SIGINT else number.name) in str(error)
    assert scene.x.numpy()[:, -1].tolist() == [99_999] * 2
    wait_until(lambda: not is_running(int((scene.folder / "program").read_text())), seconds=10)


@needs_nvcc
@pytest.mark.parametrize(
    ("how", "kind"),
    [
        ("well", None),
        ("early", nl.ProgramError),
        ("crash", nl.ProgramError),
        ("MPI_Abort", nl.ProgramError),
        ("kill_worker", nl.PoolError),
    ],
)
def test_a_whole_program_leaves_no_file_of_mpichs_and_removes_no_other(
    scene, tmp_path, monkeypatch, how, kind
):
    if not find_mpi().launcher.with_name("mpichversion").exists():
        pytest.skip("the MPI on PATH is not MPICH")
    monkeypatch.chdir(tmp_path)
    with tempfile.NamedTemporaryFile(prefix="mpich_shm_", dir="/dev/shm") as another_jobs:
        with pytest.raises(kind) if kind else contextlib.nullcontext():
            scene.pool.run_program(SOURCES / "mpi_files.c", args=[how], timeout=60)
        assert os.path.exists(another_jobs.name)
    names = (tmp_path / "names").read_text().split()
    assert names
    assert not any(map(os.path.exists, names))


def test_a_signal_without_a_name(scene):
    assert f"killed by signal {signal.SIGRTMIN + 1}" in str(
        scene.play("launching", signal.SIGRTMIN + 1).error
    )


def test_an_interrupt_of_the_notebooks_process_group_misses_the_workers(scene):
    assert os.getpgid(0) not in map(os.getpgid, scene.pool.pids)


@pytest.mark.parametrize("stage", ["nvrtc", pytest.param("nvcc", marks=needs_nvcc), "llvm"])
def test_an_interrupt_during_a_compile(scene, stage):
    assert isinstance(interrupted_compile(scene.pool, stage).error, KeyboardInterrupt)
    if stage == "nvrtc":  # it gave way while the compiler was still at work
        assert "nvshmem_lab compiler" in [thread.name for thread in threading.enumerate()]
    assert scene.pool.compile(fresh_source())["k"][1, 1]()["x"].tolist() == [[7]] * 2
    wait_until(lambda: all(t.name != "nvshmem_lab compiler" for t in threading.enumerate()), 120)


def test_a_process_can_exit_while_an_interrupted_compile_runs_on():
    script = """
import sys, nvshmem_lab as nl
from tests.pool.crashes import interrupted_compile
print(repr(interrupted_compile(nl, "nvrtc").error))
sys.exit(5)
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (5, "KeyboardInterrupt()\n"), done.stderr


@pytest.mark.parametrize(
    ("statement", "children"),
    [
        pytest.param("time.sleep(60)", 2, id="idle"),
        pytest.param("module['spin'][1, 1]()", 2, id="launching"),
        pytest.param(
            f"pool.compile({slow_source('nvcc')!r}, compiler='nvcc')",
            6,  # the workers, the folder's remover, and three that compile
            id="compiling",
            marks=needs_nvcc,
        ),
    ],
)
def test_a_killed_notebook(statement, children):
    script = f"""
import time, nvshmem_lab as nl
pool = nl.Pool(2, "cpu")
module = pool.compile({SOURCE!r})
print(flush=True)
{statement}
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as notebook:
        try:
            assert notebook.stdout.readline()
            process = psutil.Process(notebook.pid)
            wait_until(lambda: len(process.children(recursive=True)) >= children)
            with pytest.raises(subprocess.TimeoutExpired):
                notebook.wait(0.2)
            family = process.children(recursive=True)
        finally:
            notebook.kill()
    wait_until(lambda: not any(is_running(member.pid) for member in family))


def test_a_notebook_that_is_killed_as_its_compile_ends():
    script = """
import functools, os, signal
from nvshmem_lab.compiler.toolchain.children import run_in_child
run_in_child(functools.partial(os.kill, os.getpid(), signal.SIGKILL))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    wait_until(lambda: not os.listdir(tempfile.gettempdir()), seconds=10)


def test_a_tools_own_temporary_files_go_with_its_folder():
    with scratch_folder() as folder:
        file = Path(capture(["mktemp"], folder).stdout.strip())
        assert file.exists()
    assert not file.exists()


def test_a_scratch_folder_does_not_wait_for_a_fork_of_the_notebook():
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))
    with scratch_folder() as folder:
        fork.start()
    was_alive = fork.is_alive()
    fork.kill()
    fork.join()
    fork.close()
    assert was_alive
    assert not folder.exists()


@pytest.mark.parametrize("scene", ["cpu", "scripted"], indirect=True)
def test_a_full_heap(scene):
    pids, held = scene.pool.pids, []
    size = (
        64 << 20 if scene.pool.backend == "scripted" else 1 << 30
    )  # unlike empty(), it is not filled
    with pytest.raises(nl.PoolError, match=r"heap is full.*Free some arrays"):
        held.extend(scene.pool._allocate(size, "uint8") for _ in range(100))
    with pytest.raises(nl.PoolError, match="heap is full"):
        scene.module["mark"][2**31 - 1, 1024]()
    held.clear()
    assert scene.pool.empty(64 << 20, "uint8").size
    assert scene.pool.pids == pids


_FILL = "mount -t tmpfs -o size=16k none {0} && head -c 16384 /dev/zero > {0}/ballast"
_ON_A_BAD_DISK = f"""
import os, sys, nvshmem_lab as nl
with nl.Pool(2, "cpu") as pool:
    pool.compile({SOURCE!r})  # the runtime comes from the usual cache
    os.environ["NVSHMEM_LAB_CACHE"] = sys.argv[1]
    x = pool.full(1 << 20, 0, "int32")
    for source in sys.argv[2:]:
        pool.compile(source)["k"][1, 1](x)
        print(x.numpy()[:, 0].tolist())
        x.fill(0)
    print(sorted(os.listdir(sys.argv[1])))
"""


@pytest.mark.parametrize(
    ("mount", "complaint", "files"),
    [
        pytest.param(_FILL.format("/dev/shm"), None, None, id="full /dev/shm"),
        pytest.param(_FILL.format('"$0"'), errno.ENOSPC, ["ballast"], id="full cache"),
        pytest.param('mount -t tmpfs -o ro none "$0"', errno.EROFS, [], id="read-only cache"),
    ],
)
def test_a_bad_disk(mount, complaint, files, tmp_path):
    """The small disks exist only in the namespace of the process under test."""
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(["env", *shell, mount, tmp_path], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs; test_a_cache_that_refuses_writes stands in")
    command = [sys.executable, "-c", _ON_A_BAD_DISK, tmp_path, fresh_source(), fresh_source()]
    done = subprocess.run(
        [*shell, f'{mount} && exec "$@"', tmp_path, *command], capture_output=True, text=True
    )
    assert done.stdout.startswith("[7, 7]\n" * 2), done.stderr
    assert done.stderr.count("Cannot write the compile cache") == bool(complaint)
    if complaint:
        assert os.strerror(complaint) in done.stderr
        assert done.stdout.endswith(f"{files}\n")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS], ids=errno.errorcode.get)
def test_a_cache_that_refuses_writes(scene, empty_cache, monkeypatch, caplog, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    assert scene.pool.compile(fresh_source())["k"][1, 1]()["x"].tolist() == [[7]] * 2
    assert caplog.text.count(os.strerror(code)) == 1
    assert not list(empty_cache.iterdir())


@needs_nvcc
def test_no_room_for_the_compilers_files(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(nl.CompileError, match=r"No space left.*TMPDIR"):
        nl.compile(fresh_source(), compiler="nvcc")


def test_a_kernel_that_prints_without_end(scene):
    source = '__global__ void k(long n) { for (long i = 0; i != n; ++i) printf("%999ld\\n", i); }'
    kernel, worker = scene.pool.compile(source)["k"][1, 1], psutil.Process(scene.pool.pids[0])
    for text in kernel(5000).stdout:
        assert text[OUTPUT_LIMIT:] == "\n[output past the limit of 1 MiB was dropped]\n"
    before = worker.memory_info().rss
    with pytest.raises(nl.LaunchTimeout, match=r"(?s)PE 0 printed: .* was dropped") as caught:
        kernel.options(timeout=1)(-1)
    assert len(str(caught.value)) < 4000
    assert worker.memory_info().rss - before < 8 * OUTPUT_LIMIT
    assert kernel(1).stdout == [f"{0:999}\n"] * 2


def test_two_pools_at_once(scene):
    with nl.Pool(3, "cpu") as other, ThreadPoolExecutor(1) as thread:
        mark, y = other.compile(SOURCE)["mark"][1, 1], other.full(4, 5)
        marks = thread.submit(lambda: {tuple(mark()["out"].ravel()) for _ in range(200)})
        assert isinstance(scene.play("running", signal.SIGKILL).error, nl.PoolError)
        assert marks.result() == {(0, 1, 2)}
        assert y.numpy().tolist() == [[5] * 4] * 3


def test_one_pool_from_two_threads(scene):
    def work(step):
        source = f"__global__ void add(int* x) {{ x[threadIdx.x] += {step}; }}\n{fresh_source()}"
        add = scene.pool.compile(source)["add"][1, 32]
        for turn in range(60):
            x = scene.pool.array(np.full(20_000, turn, np.int32))
            add(x)
            assert x.numpy()[:, 31:33].tolist() == [[turn + step, turn]] * 2
            assert (add(np.full(20_000, step, np.int32))["x"][:, 0] == 2 * step).all()

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [1000, 2000]))


@pytest.mark.parametrize("call", ["kernel", "join"])
def test_closing_a_pool_that_another_thread_is_using(scene, tmp_path, call):
    (tmp_path / call).touch()
    if call == "join":
        scene.pool.restart()
    with ThreadPoolExecutor(1) as thread:
        launch = thread.submit(scene.module["spin"][1, 1])
        wait_until((tmp_path / "reached").exists)
        scene.pool.close()
        with pytest.raises(nl.PoolError, match="closed"):
            launch.result()


def test_workers_listen_on_no_port(scene):
    assert scene.marks() == [0, 1]
    for worker in map(psutil.Process, scene.pool.pids):
        assert worker.net_connections("inet") == []
        assert [each.laddr for each in worker.net_connections("unix")] == ["", ""]


def test_what_we_write_is_private(scene, empty_cache):
    previous = os.umask(0)
    try:
        scene.pool.compile(fresh_source())
    finally:
        os.umask(previous)
    assert stat.S_IMODE(empty_cache.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in empty_cache.iterdir()} == {0o600}


def test_another_users_cache_entry_is_not_trusted(tmp_path, monkeypatch):
    cache, key, user = Cache(tmp_path, 1 << 20), cache_key("entry"), os.geteuid()
    cache.put(key, (b"code",))
    assert cache.get(key) == (b"code",)
    monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    assert cache.get(key) is None


def test_the_limits_are_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda self: pytest.fail("work was begun"))
    with pytest.raises(nl.ArgumentError, match=f"from 1 to {MAX_PES}"):
        nl.Pool(MAX_PES + 1)
    with pytest.raises(nl.CompileError, match="limit of 16 MiB"):
        nl.compile(";" * (MAX_SOURCE_BYTES + 1))
