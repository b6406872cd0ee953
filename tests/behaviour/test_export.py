"""An export is a program that prints what the pool computes."""

import contextlib
import os
import re
import shutil
import subprocess

import numpy as np
import psutil
import pytest

import nvshmem_lab as nl
from nvshmem_lab.backends.gpu.host.mps import Mps, mps_problem
from nvshmem_lab.backends.gpu.topology.placement import PIPE_VARIABLE
from nvshmem_lab.compiler.toolchain import installation
from tests.behaviour.exports import assert_prints, every_argument, jacobi, printed
from tests.helpers import OPEN_MPI_SETTINGS, SHIFT, needs_nvcc

needs_cmake = pytest.mark.skipif(
    not (shutil.which("cmake") and installation.find_nvshmem()),
    reason="CMake or NVSHMEM is not installed",
)

ADD = "__global__ void step(int* x, int by) { x[threadIdx.x] += by; }"
SCALE = "__global__ void step(int* x, int by) { x[threadIdx.x] *= by; }"
ALL_VALUES = "1000"


def output_of(pool, folder, **keywords):
    return "".join(pool.run_program(folder / "main.cu", [ALL_VALUES], **keywords).stdout)


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def built(folder):
    home, nvcc = installation.require_nvshmem().include.parent, installation.find_nvcc()
    environment = {"CUDACXX": shutil.which("nvcc") or str(nvcc), **os.environ}
    for words in (["-B", "build", f"-DNVSHMEM_HOME={home}"], ["--build", "build", "--verbose"]):
        subprocess.run(["cmake", *words], cwd=folder, env=environment, check=True, timeout=300)
    return folder / "build" / "main"


def under_mpirun(program, pes, folder, mps=None, debug="WARN"):
    """What the PEs print, or None if they fail. Each has a file, since mpirun can split lines."""
    folder.mkdir()
    environment = os.environ | {
        **OPEN_MPI_SETTINGS,
        "OMPI_MCA_btl": "self,vader",
        "NVSHMEM_DEBUG": debug,
        "NVSHMEM_REMOTE_TRANSPORT": "none",
        "NVSHMEM_DISABLE_NCCL": "1",
        "NVSHMEM_DISABLE_NVLS": "1",
        PIPE_VARIABLE: mps.pipe_folder if mps else os.devnull,
    }
    if mps:
        environment["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = str(100 // pes)
    command = ["mpirun", "-n", str(pes), "sh", "-c", 'exec "$0" "$1" > $$.txt', program, ALL_VALUES]
    launcher = psutil.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL)
    try:
        code = launcher.wait(30)
    except psutil.TimeoutExpired:
        code = "a timeout"
        if mps:  # which ends its clients when it is closed, and mpirun follows
            mps.watch([each.pid for each in launcher.children()])
        else:
            launcher.terminate()
    outputs = [path.read_text() for path in folder.iterdir()]
    print(f"{folder.name}: {shutil.which('mpirun')} ended with {code}")
    for output in outputs:
        print(*(line[:200] for line in output.splitlines()[-25:]), sep="\n")
    return "".join(outputs) if code == 0 else None


def print_what_is_loaded(program):
    plugin = installation.require_nvshmem().device_library.with_name("nvshmem_bootstrap_mpi.so.3")
    for command in (["mpirun", "--version"], ["ldd", program, plugin]):
        subprocess.run(command, check=False)


@needs_nvcc
def test_a_jacobi_sequence_gives_the_pools_numbers(pool, tmp_path):
    steps, arrays = jacobi(pool)
    before = arrays["a"].numpy()
    folder = steps.export(tmp_path / "two words")
    assert np.array_equal(arrays["a"].numpy(), before)
    assert sorted(files_in(folder)) == [
        *("CMakeLists.txt", "host.cuh", "inputs/a.bin", "inputs/next.bin", "main.cu")
    ]
    steps.run()
    assert not np.array_equal(arrays["a"].numpy(), before)
    assert_prints(output_of(pool, folder), **arrays)


@needs_nvcc
@needs_cmake
@pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is not installed")
def test_cmake_and_mpirun_give_the_pools_numbers(own_backend, tmp_path):
    if own_backend != "gpu":
        pytest.skip("the real NVSHMEM needs a GPU")
    with nl.Pool(4, "gpu") as pool:
        steps, arrays = jacobi(pool)
        folder = steps.export(tmp_path / "jacobi")
        steps.run()
        wanted = {name: array.numpy() for name, array in arrays.items()}
    program, outputs = built(folder), []
    if problem := mps_problem():
        print(f"It is not run with MPS: {problem}")
    else:
        with contextlib.closing(Mps({})) as mps:
            outputs.append(under_mpirun(program, 4, tmp_path / "with MPS", mps))
    outputs.append(under_mpirun(program, 4, tmp_path / "without MPS"))
    if None in outputs:
        print_what_is_loaded(program)
        under_mpirun(program, 4, tmp_path / "with NVSHMEM's log", debug="INFO")
    assert None not in outputs
    for output in outputs:
        assert_prints(output, **wanted)


@needs_nvcc
@needs_cmake
@pytest.mark.exhaustive
def test_cmake_builds_every_kind_of_argument(pool, tmp_path):
    launcher, arguments = every_argument(pool)
    assert os.access(built(launcher.export(tmp_path / "two words", **arguments)), os.X_OK)


@needs_nvcc
@pytest.mark.exhaustive
def test_what_a_watched_launch_left_is_exported_with_its_reset(pool, tmp_path):
    source = """__device__ int calls;
    __global__ void count(int* x) {
        *x += ++calls;
    }"""
    launch, x = pool.compile(source)["count"][1, 1], pool.full(1, 100, "int32")
    launch.options(watch={3: ["calls"]})(x)
    folder = launch.options(reset=[x]).export(tmp_path, x)
    assert x.numpy().ravel().tolist() == [101] * 4
    assert_prints(output_of(pool, folder), x=np.full((4, 1), 2))


@needs_nvcc
@pytest.mark.exhaustive
def test_every_kind_of_argument_arrives(pool, tmp_path):
    launcher, arguments = every_argument(pool)
    folder = launcher.export(tmp_path, **arguments)
    result = launcher(**arguments)
    wanted = {name: result[name] for name in ("out", "right", "first", "blocks")}
    assert_prints(output_of(pool, folder), **wanted)


@needs_nvcc
@pytest.mark.exhaustive
def test_two_sources_with_one_name_and_every_kind_of_step(pool, tmp_path):
    add, scale = (pool.compile(source)["step"][1, 4] for source in (ADD, SCALE))
    x, y = pool.scatter(np.arange(64, dtype="int32")), pool.zeros(16, "int32")
    steps = pool.sequence()
    steps.fill(x[1:2], 300)
    for number in range(4):
        steps.launch(add, x, 10 - 7 * number)
        steps.launch(scale, x, 2)
    steps.copy(y, x)
    folder = steps.export(tmp_path)
    steps.run()
    assert_prints(output_of(pool, folder, check=True), x=x, destination=y)
    first = printed("".join(pool.run_program(folder / "main.cu").stdout))["x"][0]
    assert first == [*map(str, x.pe(0)[:8]), "..."]


@needs_nvcc
@needs_cmake
@pytest.mark.exhaustive
def test_a_tensor_map_builds_and_needs_a_gpu(pool, tmp_path):
    source = """#include <cuda.h>
    __global__ void fetch(const __grid_constant__ CUtensorMap map, int* out) { *out = 1; }"""
    x = pool.array(np.arange(64, dtype="float32").reshape(4, 16))
    launch = pool.compile(source, arch="sm_90")["fetch"][1, 1]
    folder = launch.export(tmp_path, x.tensor_map(box=(2, 8)))
    built(folder)
    if pool.backend == "gpu":
        assert_prints(output_of(pool, folder), map=x, out=np.ones((4, 1), "int32"))
    else:
        with pytest.raises(nl.Unsupported, match="It needs a GPU"):
            output_of(pool, folder)


@pytest.mark.parametrize(
    ("numbers", "lines"),
    [
        ([1, 2], ["1", "2"]),
        ([5, 5, 5], ["for 3", "5"]),
        ([3, 1, -1, -3, 9], ["for 4", "3 - 2 * i", "9"]),
        ([0, 7, 1, 7, 2, 7], ["for 3", "i", "7"]),
        ([1, 2, 4, 8], ["1", "2", "4", "8"]),
    ],
)
def test_only_steps_that_repeat_become_a_loop(pool, tmp_path, numbers, lines):
    add, x, steps = pool.compile(ADD)["step"][1, 1], pool.zeros(1, "int32"), pool.sequence()
    for number in numbers:
        steps.launch(add, x, number)
    text = (steps.export(tmp_path) / "main.cu").read_text()
    found = re.findall(r"i < (\d+);|>>>\(x, (.*)\);", text)
    assert [f"for {rounds}" if rounds else argument for rounds, argument in found] == lines


def test_a_file_is_never_overwritten(pool, tmp_path):
    launch, x = pool.compile(SHIFT)["shift"][1, 4], pool.scatter(np.arange(16, dtype="float32"))
    before = files_in(launch.export(tmp_path, src=x, n=4))
    assert launch.export(tmp_path, src=x, n=4) == tmp_path
    with pytest.raises(nl.ArgumentError, match=r"main\.cu exists.*Nothing was written"):
        launch.export(tmp_path, x, x, n=3)
    with pytest.raises(nl.ArgumentError, match="cannot export to"):
        launch.export(tmp_path / "main.cu" / "inside", src=x, n=4)
    assert files_in(tmp_path) == before


def test_what_cannot_be_exported_says_why_and_writes_nothing(pool, tmp_path):
    module, x = pool.compile(ADD), pool.zeros(1, "int32")
    (tmp_path / "add.ptx").write_text(module.program.ptx)
    folder, steps = tmp_path / "export", pool.sequence()
    with pytest.raises(nl.ArgumentError, match="a folder's path first"):
        module["step"][1, 1].export(x, 1)
    with pytest.raises(nl.ArgumentError, match="by"):
        module["step"][1, 1].export(folder, x, 1.5)
    for name, value in {"watch": 1, "trace": True, "check": True, "delivery": "late"}.items():
        with pytest.raises(nl.ArgumentError, match=f"option {name} cannot be exported"):
            module["step"][1, 1].options(**{name: value}).export(folder, x, 1)
    with pytest.raises(nl.Unsupported, match="an export needs its source"):
        pool.compile(tmp_path / "add.ptx")["step"][1, 1].export(folder, x, 1)
    steps.launch(module["step"][1, 1], x, 1)
    steps.launch(pool.compile(SCALE, options=["--use_fast_math"])["step"][1, 1], x, 1)
    with pytest.raises(nl.Unsupported, match="different options"):
        steps.export(folder)
    assert not folder.exists()
