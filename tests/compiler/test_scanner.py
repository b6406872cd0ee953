"""The scanner that every reader and rewriter of PTX starts from."""

import pytest

from nvshmem_lab.compiler.ptx import ptx_text
from nvshmem_lab.compiler.ptx.scanner import Edit, edited, scan
from nvshmem_lab.compiler.ptx.sites import Site, with_sites
from nvshmem_lab.compiler.ptx.variables import declared_variables, with_indirect_variables

# Laid out as no compiler would, with comments that look like code.
PTX = """.version 8.0 .target sm_80 .address_size 64
  .file 1 "a{.cu"
  .extern .func nvlab_barrier_all();
  .global .u32 table[] = {1, 2, 3}; // .global .u32 ghost;
  /* .entry ghost() { */
  .entry waits(.param .u64 .ptr .global .align 1 p, .param .align 4 .b8 s[12]) .reqntid 8, 2 {
    .loc 1 7 0
    { call.uni nvlab_barrier_all, (/* ) */); } // }
    again: @%p ld.global.u32 %r1, [table+4];
  }
  .entry idle() { ret; /* nvlab_barrier_all */ }
"""


def test_the_top_level_is_found_however_it_is_laid_out():
    assert ptx_text.entries(PTX) == {"waits": [8, 12], "idle": []}
    assert ptx_text.synchronising(PTX) == {"waits"}
    assert [(each.name, each.size) for each in declared_variables(PTX)] == [("table", 12)]
    assert scan(PTX).functions[0].header.dimensions("reqntid") == [8, 2]


def test_a_span_is_that_of_the_text_with_its_comments():
    idle = scan(PTX).functions[1]
    assert [PTX[each.start : each.end] for each in idle.statements()] == ["ret;", "}"]


def test_a_rewrite_changes_code_and_leaves_comments():
    ptx, sites = with_sites(PTX, lambda name: True)
    assert sites.calls == (Site("nvlab_barrier_all", "a{.cu", 7),)
    assert "nvlab_barrier_all(.param .b32 nvlab_site);" in ptx
    assert "nvlab_barrier_all, (/* ) */1);" in ptx


def test_a_variable_is_redirected_after_a_label_and_under_a_guard():
    ptx = with_indirect_variables(PTX)
    assert "again: { .reg .b64 nvlab_address;" in ptx
    assert "nvlab_address, 4; @%p ld.global.u32 %r1, [nvlab_address]; }" in ptx


def test_a_brace_that_is_left_open_spares_the_next_kernel():
    assert list(ptx_text.entries(".entry bad() { { ret; }\n.entry good() { ret; }")) == [
        "bad",
        "good",
    ]


def test_edits_that_overlap_are_refused():
    with pytest.raises(ValueError, match="overlap"):
        edited("abcdef", [Edit(0, 3, ""), Edit(2, 4, "")])
