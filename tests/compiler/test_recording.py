"""The traced build, as far as it can be tested without a GPU."""

import io

import pytest
from elftools.elf.elffile import ELFFile

import nvshmem_lab as nl
from nvshmem_lab.compiler.nvshmem import device_api, traffic
from nvshmem_lab.compiler.program import translate_source
from nvshmem_lab.compiler.ptx import recording
from nvshmem_lab.compiler.traced import traced as traced_build
from nvshmem_lab.runtime.launch import trace_log
from tests.helpers import COMPILERS

HEADER = """#include <nvshmem.h>
__device__ __noinline__ void await(int* x) {
    while (!nvshmem_int_test(x, NVSHMEM_CMP_EQ, 1)) {}
}
"""
SOURCE = """#include "await.cuh"
__device__ int total;
static __device__ float table[3] = {1, -2, 3};
__device__ int* alias = &total;
extern "C" __global__ void __launch_bounds__(1024, BLOCKS) k(int* x, long n) {
    nvshmem_int_put(x, x + 8, n, nvshmem_my_pe());
    nvshmem_quiet();
    await(x);
    total += *alias++ + table[n]++;
}
"""


def untraced(**keywords):
    # Two blocks of 1,024 threads leave each only 32 registers.
    usual = {"headers": {"await.cuh": HEADER}, "defines": {"BLOCKS": 2}}
    return translate_source(SOURCE, usual | keywords)


def traced(**keywords):
    return traced_build(untraced(**keywords))


def symbols(cubin):
    table = ELFFile(io.BytesIO(cubin)).get_section_by_name(".symtab")
    return {each.name: each["st_size"] for each in table.iter_symbols() if each["st_size"]}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_links_and_has_the_variables_that_the_host_looks_for(compiler):
    program = traced(compiler=compiler)
    assert {(site.symbol, site.line) for site in program.recorded_sites} == {
        ("nvlab_int32_test", 3),
        ("nvlab_putmem", 6),
        ("nvlab_quiet", 7),
    }
    found = symbols(program.image)
    assert found[recording.LOG] == 8
    plain = [each.symbol for each in program.variables if not each.holds_addresses]
    assert sorted(found[name] for name in plain) == [4, 12]
    assert {site.line for site in program.sites.calls} == {3, 6}  # faults keep their lines


def test_an_untraced_build_has_nothing_of_the_recorder():
    program = untraced()
    assert b"nvlab_trace" in traced_build(program).image
    assert b"nvlab_trace" not in program.image
    assert "nvlab_trace" not in program.ptx


def test_a_debug_build_links():
    program = traced(options=["-G"], defines={"BLOCKS": 1})
    assert recording.LOG in symbols(program.image)


def test_a_site_keeps_its_number_on_another_architecture():
    program = traced(arch="sm_100")
    sites = program.recorded_sites
    assert program.portable("sm_90").ptx.count(recording.RECORD) == 1 + len(sites)
    assert program.recorded_sites == sites


def test_calls_that_cannot_be_found_are_refused_and_not_missed():
    program = untraced()
    with pytest.raises(nl.Unsupported, match="cannot be traced"):
        recording.with_recorder(
            program.ptx.replace("// callseq", "//"), program.unit.file_named, {}
        )


def test_a_source_that_needs_the_real_headers_is_refused():
    program = untraced()
    program._needs_real_headers = ["nvshmemx_qp_quiet"]  # the real ones take seconds to compile
    with pytest.raises(nl.Unsupported, match=r"uses nvshmemx_qp_quiet.*cannot be traced"):
        traced_build(program)


def test_only_queries_go_unrecorded():
    skipped = {c.family.operation for c in device_api.calls().values() if not traffic.kind_of(c)}
    assert skipped == {
        *("my_pe", "n_pes", "team_my_pe", "team_n_pes", "team_translate_pe", "ptr", "mc_ptr"),
        *("info_get_name", "info_get_version", "vendor_get_version_info"),
        *("ask_smem", "give_smem", "release_smem", "signal_counted_reset"),
        *("region_start", "region_stop", "region_is_active"),
    }


def test_the_host_and_the_device_agree_on_the_log():
    facts = []
    for struct, dtype in [("Log", trace_log.HEADER), ("Event", trace_log.RAW_EVENT)]:
        facts.append(f"sizeof({struct}) == {dtype.itemsize}")
        facts += [f"offsetof({struct}, {name}) == {at}" for name, (_, at) in dtype.fields.items()]
    source = '#include <stddef.h>\n#include "recorder.cuh"\nusing namespace recorder;\n'
    source += "".join(f"static_assert({fact});\n" for fact in facts) + "__global__ void k() {}"
    folder = device_api.__file__.replace("device_api.py", "include")
    assert "k" in nl.compile(source, include_dirs=[folder]).kernels
