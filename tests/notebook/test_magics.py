import psutil
import pytest

import nvshmem_lab as nl
from tests.helpers import SHIFT, WHO_AM_I


def test_a_cell_with_only_outputs_runs_by_itself(notebook):
    assert notebook.run("%%cuda_kernel --as r\n" + WHO_AM_I) == (
        "who_am_i<<<1, 1>>> on 2 PEs, NVSHMEM, cubin\nPE  my_pe  n_pes\n 0      0      2\n 1      "
        "1      2"
    )
    assert notebook.names["r"]["my_pe"].tolist() == [[0], [1]]
    assert notebook.run("%%cuda_kernel --quiet\n" + WHO_AM_I) == ""
    assert "Compiled" in notebook.run("%%cuda_kernel --no-launch\n" + WHO_AM_I)


def test_any_other_cell_shows_a_launch_line_and_binds_its_kernel(notebook):
    assert "%%cuda_kernel shift<<<1, 32>>>(dst, src, n)" in notebook.run("%%cuda_kernel\n" + SHIFT)
    notebook.run("r = shift[1, 2](src=nl.per_pe([[1, 2], [3, 4]]), n=2)")
    assert notebook.names["r"]["dst"].tolist() == [[3, 4], [1, 2]]


def test_templates_defines_and_headers(notebook):
    notebook.run("%%cuda_header lib.cuh\n__device__ int base() { return 100; }")
    notebook.run(
        "%%cuda_kernel scale<float, 4><<<1, 1>>>([{'a': 2}['a']]) -D EXTRA=1 --as r\n"
        '#include "lib.cuh"\ntemplate <class T, int N> __global__ void scale(T* x) { *x = *x * N + base() + EXTRA; }'
    )
    notebook.run("s = scale['int', 3][1, 1]([2])")
    assert (notebook.names["r"]["x"][0, 0], notebook.names["s"]["x"][0, 0]) == (109, 107)


def test_a_kernel_never_takes_a_variables_or_a_builtins_name(notebook, caplog):
    notebook.run("data = 5")
    notebook.run("%%cuda_kernel\n__global__ void data() {}\n__global__ void sum() {}")
    assert (notebook.names["data"], "sum" in notebook.names) == (5, False)
    assert isinstance(notebook.names["data_kernel"], nl.Kernel)
    assert "bound to `sum_kernel`" in caplog.text


@pytest.mark.parametrize("cell_id", [None, "a cell"])
def test_after_a_failed_compile_the_old_kernels_raise(notebook, cell_id):
    notebook.run("%%cuda_kernel\n__global__ void other() {}", "another cell")
    notebook.run("%%cuda_kernel\n" + WHO_AM_I, cell_id)
    notebook.run("kept = who_am_i")
    notebook.attempt("%%cuda_kernel\n" + WHO_AM_I.replace(";", "", 1), cell_id)
    for name in ("who_am_i", "kept"):
        assert "out of date" in notebook.attempt(f"{name}[1, 1]()")
    notebook.run("other[1, 1]()")
    notebook.run("%%cuda_kernel\n" + WHO_AM_I, cell_id)
    notebook.run("who_am_i[1, 1]()")


def test_an_error_shows_the_editors_line_and_none_of_our_frames(notebook):
    shown = notebook.attempt("\n%%cuda_kernel\n\n__global__ void k(int* x) {\n    *x = oops;\n}")
    assert shown.strip() == (
        'CompileError: cell.cu, line 5: error: identifier "oops" is undefined\n'
        "    5 |     *x = oops;\n      |          ^"
    )
    shown = notebook.attempt("a = 1\nnl.zeros(-1)")
    assert "nl.zeros(-1)" in shown
    assert ".py" not in shown
    assert "ZeroDivisionError" in notebook.attempt("1 / 0")


def test_a_line_that_begins_like_a_python_prompt_is_kept(notebook):
    notebook.run(
        "%%cuda_kernel --as r\ntemplate <class T> struct Box { T v; };\n"
        "__global__ void k(int* x) { Box<Box<Box<int\n>>> box{{{4}}}; *x = box.v.v.v; }"
    )
    assert notebook.names["r"]["x"][0, 0] == 4


def test_a_python_cell_gives_the_magic_its_own_source(notebook):
    notebook.names["source"] = WHO_AM_I
    notebook.run(
        "other = '''\n%%cuda_kernel\nnonsense'''\n"
        "get_ipython().run_cell_magic('cuda_kernel', '--as r', source)"
    )
    assert notebook.names["r"]["my_pe"].tolist() == [[0], [1]]


def test_a_change_of_pool_that_would_discard_arrays_is_refused(notebook):
    notebook.run("%%cuda_kernel\n" + WHO_AM_I)
    notebook.run("x = nl.full(1, 5); pids = nl.current_pool().pids\n%pes 2")
    assert "`%pes 3`" in notebook.attempt("%%cuda_kernel --pes 3\n" + WHO_AM_I)
    assert nl.current_pool().pids == notebook.names["pids"]
    assert "3 PEs" in notebook.run("%pes 3")
    notebook.run("r = who_am_i[1, 1]()")
    assert notebook.names["r"]["n_pes"].tolist() == [[3]] * 3
    assert "ArrayLost" in notebook.attempt("x.numpy()")
    assert "on 2 PEs" in notebook.run("%%cuda_kernel --pes 2\n" + WHO_AM_I)


@pytest.fixture
def own_pool(notebook):
    """Ends the pool afterwards, so that its settings reach no other test."""
    yield
    notebook.run("%pes stop")


def settings():
    pool = nl.current_pool()
    return {"pes": pool.pes, "backend": pool.backend, "mps": pool.mps, "check": pool.check}


@pytest.mark.usefixtures("own_pool")
def test_a_flag_that_is_left_out_stays_as_it_is(notebook):
    notebook.run("%pes 2 --no-mps --backend cpu\nx = nl.full(1, 5)")
    expected = {"pes": 2, "backend": "cpu", "mps": False, "check": False}
    for cell, change in [
        ("%pes --check", {"check": True}),
        ("%pes 2", {}),
        ("%pes --backend cpu", {}),
        ("%pes --no-mps", {}),
        ("%%cuda_kernel --pes 2\n" + WHO_AM_I, {}),
        ("%pes --no-check", {"check": False}),
        ("%pes --check", {"check": True}),
    ]:
        notebook.run(cell)
        expected |= change
        assert settings() == expected, cell
        assert notebook.names["x"].numpy().tolist() == [[5], [5]], cell

    for cell, change in [
        ("%pes 1", {"pes": 1}),
        ("%%cuda_kernel --pes 2\n" + WHO_AM_I, {"pes": 2}),
        ("%pes --mps", {"mps": True}),
        ("%pes restart", {}),
    ]:
        notebook.run(cell)
        expected |= change
        assert settings() == expected, cell


@pytest.mark.usefixtures("own_pool")
def test_the_settings_follow_the_pool_to_a_cluster(notebook):
    pytest.importorskip("ipyparallel", reason="ipyparallel is not installed")
    notebook.run("%pes --backend cpu --no-mps --check\n%pes 1 --cluster local")
    pool = nl.current_pool()
    assert settings() == {"pes": 1, "backend": "cpu", "mps": False, "check": True}
    notebook.run("%pes --no-check")
    assert (nl.current_pool(), pool.cluster, pool.check) == (pool, "local", False)


def test_reloading_keeps_headers_arrays_and_each_cells_kernels(notebook):
    cell = '%%cuda_kernel\n#include "value.cuh"\n__global__ void k(int* x) { *x = VALUE; }'
    notebook.run("%%cuda_header value.cuh\n#define VALUE 7")
    notebook.run(cell, "the cell")
    notebook.run("x = nl.full(1, 5)\n%reload_ext nvshmem_lab")
    notebook.attempt("%%cuda_kernel\nnonsense", "the cell")
    assert "out of date" in notebook.attempt("k[1, 1]()")
    notebook.run(cell.replace("kernel", "kernel --as r"))
    assert notebook.names["r"]["x"].tolist() == [[7], [7]]
    assert notebook.names["x"].numpy().tolist() == [[5], [5]]


def test_reloading_keeps_a_later_exception_handler(notebook):
    shell = notebook.shell
    shell.set_custom_exc((ZeroDivisionError,), lambda *_, **__: print("handled"))
    try:
        notebook.run("%reload_ext nvshmem_lab")
        assert notebook.attempt("1 / 0") == "handled\n"
    finally:
        notebook.run("%unload_ext nvshmem_lab")
        shell.set_custom_exc((), None)
        notebook.run("%load_ext nvshmem_lab")


def test_pes_restarts_and_stops_the_pool(notebook):
    before = nl.current_pool().pids
    assert "2 PEs" in notebook.run("%pes restart")
    assert not set(nl.current_pool().pids) & set(before)
    assert "No pool is running" in notebook.run("%pes stop")
    assert "No pool is running" in notebook.run("%pes")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%cuda_kernel --pse 4\n;", "Did you mean --pes"),
        ("%%cuda_kernel k<<1, 4>>()\n;", "A launch is written name<<<"),
        ("%%cuda_kernel k[1,4]()\n;", "A launch is written name<<<"),
        ("%%cuda_kernel --option -O3\n;", "as in --option=-O3"),
        ("%%cuda_kernel -G\n;", "write --option=-G"),
        ("%%cuda_program -n 3\n;", "own arguments go after --"),
        ("%%cuda_kernel k<<<1, 1>>>(a)\n__global__ void k(int* a) {}", "is a Python variable"),
        ("%%cuda_kernel --pes 0\n;", "pes must be"),
        ("%%cuda_kernel --as 3x\n;", "not a Python name"),
        ("%%cuda_kernel --as r --no-launch\n" + WHO_AM_I, "leave out --no-launch"),
        ("%%cuda_kernel --watch 2:(x\n__global__ void k(int* x) {}", "not '(x'"),
        ("%%cuda_kernel -D 'X\n;", "no closing quotation"),
        ("%%cuda_kernel kk<<<1, 1>>>()\n__global__ void k() {}", "no kernel named 'kk'"),
        ("%%cuda_header a b\n;", "plain name"),
        ("%pes four", "number of PEs"),
        ("%pes restart --no-check", "restart takes no flags"),
    ],
)
def test_bad_lines_are_refused_and_the_pool_stays(notebook, cell, message):
    before = nl.current_pool().pids
    assert message in notebook.attempt(cell)
    assert isinstance(notebook.error, nl.ArgumentError)
    assert nl.current_pool().pids == before


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("--repeats 20 --seed 0", "--seed without --check and --repeats without --time have no"),
        ("--warmup 1", "--warmup without --time has no effect"),
        ("--no-inline", "--no-inline without --time or --profile has no effect"),
        ("--trace-capacity 9", "--trace-capacity without --trace has no effect"),
        ("--watch-capacity 9", "--watch-capacity without --watch has no effect"),
        ("--no-launch --check --time --trace", "launched, so --check, --trace and --time had no"),
        ("-D N={n}", "{n} stays as it is"),
        ("-D N=$n", "$n stays as it is"),
        ("-D 'PAIR={a, b}' # {n}", None),
        ("--no-launch", None),
        ("--time --repeats 1 --warmup 0 --no-inline", None),
        ("--trace --trace-capacity 9", None),
        ("--watch 2 --watch-capacity 9", None),
        ("--seed 1 --seeds 1", None),
        ("--seed 1 --check", None),
    ],
)
def test_a_flag_with_no_effect_gets_a_warning(notebook, caplog, line, warning):
    notebook.run(f"%%cuda_kernel {line}\n__global__ void k(int* x) {{ *x = 1; }}")
    warnings = [text for text in caplog.messages if text.startswith("warning")]
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.usefixtures("own_pool")
def test_late_delivery_and_a_pool_that_checks_use_the_seed(notebook, caplog):
    notebook.run("%pes 2 --backend cpu")
    notebook.run("%%cuda_kernel --seed 1 --delivery late\n" + WHO_AM_I)
    notebook.run("%pes --check")
    notebook.run("%%cuda_kernel --seed 1\n" + WHO_AM_I)
    assert "no effect" not in caplog.text


def test_a_cell_that_needs_a_launch_says_that_it_was_not_checked(notebook, caplog):
    shown = notebook.run("%%cuda_kernel --check\n__global__ void k(const int* in) {}")
    assert "k<<<1, 32>>>(in_)" in shown
    assert "nothing was launched, so --check had no effect" in caplog.text


def test_fifty_edits_give_the_right_answer_with_flat_memory(notebook):
    processes = [psutil.Process(pid) for pid in [None, *nl.current_pool().pids]]
    sizes = []
    for edit in range(60):
        source = WHO_AM_I.replace("nvshmem_my_pe()", str(edit))
        notebook.run("%%cuda_kernel --as r\n" + source, "the cell")
        result = notebook.names["r"]
        assert (result["my_pe"].tolist(), result["n_pes"].tolist()) == ([[edit]] * 2, [[2]] * 2)
        sizes.append([process.memory_info().rss for process in processes])
    # A leaked module would be 200 KB an edit.
    assert max(after - before for before, after in zip(sizes[9], sizes[-1], strict=True)) < 5 << 20


@pytest.mark.usefixtures("own_pool")
def test_check_is_a_flag_of_the_cell_or_of_the_pool(notebook):
    racy = "%%cuda_kernel k<<<1, 2>>>() {}\n__global__ void k(int* x) {{ *x = threadIdx.x; }}"
    notebook.run(racy.format(""))
    assert "line 2: writes x[0]" in notebook.attempt(racy.format("--check --seed 3"))
    assert "Every launch is checked" in notebook.run("%pes 2 --check")
    assert "race" in notebook.attempt(racy.format(""))


def test_time_shows_a_timing_and_resets_between_repeats(notebook):
    notebook.run("x = nl.zeros(1, 'int32')")
    cell = "%%cuda_kernel k<<<1, 1>>>(x) --time --repeats 3 --reset NAME --as t\n__global__ void k(int* x) { ++*x; }"
    assert "the median of 3 repeats" in notebook.run(cell.replace("NAME", "x"))
    assert notebook.names["t"].samples_ms.shape == (2, 3)
    assert notebook.names["x"].numpy().tolist() == [[1], [1]]
    assert "--reset y: the notebook has no such" in notebook.attempt(cell.replace("NAME", "y"))


def test_on_pes_sees_the_notebooks_arrays_and_keeps_its_own_names(notebook):
    notebook.run("x = nl.scatter(np.arange(4))")
    assert (
        notebook.run("%%on_pes\nimport numpy\ntotal = numpy.asarray(x).sum()\nn_pes")
        == "[PEs 0 and 1] 2\n"
    )
    assert notebook.run("%%on_pes --only 1\nprint({my_pe})\nint(total)") == "[PE 1] {1}\n[PE 1] 5\n"
    notebook.run("del x")
    assert "line 3, in <module>\n    x\nNameError" in notebook.attempt("%%on_pes\npass\nx")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("--only 2\npass", "the PEs are 0 to 1"),
        ("--only a\npass", "expected PE numbers"),
        ("\n1 +", "line 2 is not Python"),
        ("--timeout 0.2\nwhile my_pe: pass", "stopped after 0.2 s, while still running on PE 1"),
    ],
)
def test_on_pes_names_what_is_wrong(notebook, cell, cause):
    assert cause in notebook.attempt(f"%%on_pes {cell}")


def test_export_comes_before_the_launch_and_its_watch(notebook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook.run("x = nl.full(1, 5, 'int32')")
    cell = "%%cuda_kernel {}\n__global__ void add(int* x, int by) {{\n    *x += by;\n}}"
    assert "--export needs a launch" in notebook.attempt(cell.format("--export none"))
    shown = notebook.run(cell.format("add<<<1, 1>>>(x, 2) --export first --no-launch"))
    assert shown == f"Exported to {tmp_path / 'first'}\n"
    notebook.run(cell.format("add<<<1, 1>>>(x, 2) --export second --watch 3:by --as r"))
    assert notebook.names["r"].watched[3]["by"].tolist() == [2, 2]
    assert notebook.names["x"].numpy().ravel().tolist() == [7, 7]
    first, second = (path.read_text() for path in sorted(tmp_path.glob("*/main.cu")))
    assert first == second
    assert "host::fill(x, 1, 5);" in first


WATCHED = """
__global__ void k(int* x) {
    int i = threadIdx.x, j = 7;
    x[i] = max(i, j);
}"""


def test_a_watched_line_is_the_editors_and_shows_as_a_table(notebook):
    shown = notebook.run("%%cuda_kernel k<<<1, 2>>>() --watch 4:i,max(min(i,j),j) --as r" + WATCHED)
    assert "line 4 was reached 4 times" in shown
    assert notebook.names["r"].watched[4].tolist()[:2] == [(0, 0, 0, 0, 7), (0, 0, 1, 1, 7)]


def test_a_failed_cell_still_binds_what_it_recorded(notebook):
    notebook.attempt("%%cuda_kernel k<<<1, 2>>>(np.zeros(1, 'i4')) --watch 4:i --as r" + WATCHED)
    assert notebook.error.kind == "out-of-bounds"
    assert notebook.names["r"].watched[4].i.tolist() == [0, 1] * 2
