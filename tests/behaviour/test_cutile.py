import os

import numpy as np
import pytest

import nvshmem_lab as nl
from nvshmem_lab.api.records import Records
from nvshmem_lab.compiler.program import load
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.runtime.launch.arguments import Binder, by_name
from tests.binaries import written

os.environ.setdefault("CUDA_TILE_CACHE_DIR", os.path.join(os.environ["NVSHMEM_LAB_CACHE"], "tile"))

ct = pytest.importorskip("cuda.tile", reason="the cutile extra is not installed")
export = pytest.importorskip("cuda.tile.compilation", reason="this cuTile cannot export")
pytestmark = pytest.mark.skipif(
    not installation.find_tool("tileiras"), reason="tileiras is not installed"
)


@ct.kernel
def add(a, b, out, tile: ct.Constant[int] = 1):
    i = (ct.bid(0),)
    ct.store(out, i, ct.load(a, i, (tile,)) + ct.load(b, i, (tile,)))


@ct.kernel
def scale_rows(x, by):
    i = (ct.bid(0), ct.bid(1))
    ct.store(x, i, ct.load(x, i, (2, 4)) * by)


@ct.kernel
def ragged(x):
    ct.store(x, (0,), ct.load(x, (0,), (3,)))


def on_a_gpu(pool, launch):
    """Its result. The CPU backend must refuse, and then there is nothing more to test."""
    if pool.backend == "gpu":
        return launch()
    with pytest.raises(nl.Unsupported, match="only a GPU can run"):
        launch()
    return None


def bytecode(folder, symbol=None, **promises):
    array = export.ArrayConstraint(
        ct.float32,
        1,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
        **promises,
    )
    convention = export.CallingConvention.cutile_python_v1()
    signature = export.KernelSignature([array] * 3 + [1], convention, symbol)
    path = folder / "add.tileirbc"
    export.export_kernel(
        add, [signature], path, output_format="tileir_bytecode", bytecode_version="13.3"
    )
    return path


def test_three_and_five_are_eight(pool):
    kernel = pool.compile(add)
    if result := on_a_gpu(pool, lambda: kernel[1]([3.0], [5.0], [0.0])):
        assert result["out"].tolist() == [[8.0]] * 4
    assert kernel.latest.module.program.arch == pool.arch
    assert kernel.registers > 0


def test_three_and_five_are_eight_from_bytecode(pool, tmp_path):
    path = bytecode(tmp_path)
    if result := on_a_gpu(pool, lambda: pool.compile(path)["add"][1]([3.0], [5.0], [0.0])):
        assert result["arg2"].tolist() == [[8.0]] * 4


def test_bytecode_with_a_symbol_of_its_own_takes_each_extent_and_stride(pool, tmp_path):
    path, one = bytecode(tmp_path, "plain_add"), np.int32(1)
    assert [p.size for p in nl.compile(path).kernels["plain_add"].parameters] == [8, 4, 4] * 3
    flat = [part for value in (3, 5, 0) for part in (np.float32([value]), one, one)]
    if result := on_a_gpu(pool, lambda: pool.compile(path)["plain_add"][1](*flat)):
        assert result["arg6"].tolist() == [[8.0]] * 4


def test_a_matrix_and_a_scalar_for_each_pe(pool):
    x = np.arange(35, dtype=np.float32).reshape(5, 7)
    launch = pool.compile(scale_rows)[3, 2]
    if result := on_a_gpu(pool, lambda: launch(x, nl.per_pe([0.0, 1.0, 2.0, 3.0]))):
        assert (result["x"] == np.arange(4)[:, None, None] * x).all()


def test_timing(pool):
    launch = pool.compile(add)[1].options(repeats=2, timeout=60)
    if timing := on_a_gpu(pool, lambda: launch.time([3.0], [5.0], [0.0])):
        assert timing.samples_ms.shape == (4, 2)


def bind(pool, signature, *values):
    values = Records().of(values)
    return Binder(pool._session).arguments(signature, by_name(signature, values, {}), threads=1)


def test_an_array_is_followed_by_its_extents_and_strides(pool):
    x = np.zeros((5, 7), np.float32)
    signature = pool.compile(scale_rows).specialised(x, 2.0).signature
    _, *rest = bind(pool, signature, x, 2.0)
    wanted = np.int32([5, 7, 7, 1]).tobytes() + np.float32(2).tobytes()
    assert b"".join(binding.argument(0) for binding in rest) == wanted


def test_arrays_that_overlap_get_a_variant_of_their_own(pool):
    kernel, x, y = pool.compile(add), pool.full(64, 3, "float32"), pool.full(64, 5, "float32")
    apart = kernel.specialised(x, y, pool.empty(64), 16)
    assert kernel.specialised(y, x, np.zeros(64, np.float32), tile=16) is apart
    assert kernel.specialised(x, y, x, 16) is not apart
    if on_a_gpu(pool, lambda: kernel[4](x, y, x, 16)):
        assert (x.numpy() == 8).all()


def test_what_bytecode_assumes_is_checked(pool, tmp_path):
    path = bytecode(tmp_path, shape_divisible_by=4, base_addr_divisible_by=16)
    signature, x = nl.compile(path).kernels["add"], pool.zeros(16)
    for first, cause in [
        (np.zeros(4), "needs float32, not float64"),
        (np.zeros((2, 2), np.float32), "needs a 1-D array"),
        ([1.0] * 3, "extent of axis 0 must be a multiple of 4, not 3"),
        (x[9:13], "must start at a multiple of 16 bytes"),
        (x[:8], "compiled for arg0 and arg1 not to overlap"),
    ]:
        with pytest.raises(nl.ArgumentError, match=cause):
            bind(pool, signature, first, x[:4], x[4:8])


def test_a_compile_error_names_the_python_line(pool):
    with pytest.raises(nl.CompileError, match="power of two") as caught:
        pool.compile(ragged)[1]([1.0])
    assert "(3,)" in caught.value.diagnostics[0].source_line


def test_damaged_bytecode_is_refused(tmp_path):
    path = written(tmp_path, "cut.tileirbc", bytecode(tmp_path).read_bytes()[:40])
    with pytest.raises(nl.CompileError, match=r"tileirbc for sm_90"):
        nl.compile(path)


def test_saved_bytecode_needs_no_assembler(tmp_path, monkeypatch):
    original = nl.compile(bytecode(tmp_path))
    original.save(tmp_path / "add.nvlab")
    monkeypatch.setattr(installation, "find_tool", lambda name: None)
    loaded = load(tmp_path / "add.nvlab")
    assert (loaded.image, dict(loaded.kernels)) == (original.image, dict(original.kernels))


def test_a_missing_assembler_names_the_extra(tmp_path, monkeypatch):
    path = bytecode(tmp_path)
    monkeypatch.setattr(installation, "find_tool", lambda name: None)
    with pytest.raises(nl.Unsupported, match=r"pip install '\.\[cutile\]'"):
        nl.compile(path)
