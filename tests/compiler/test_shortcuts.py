"""What makes an edit quick must not change what it builds."""

import io

import pytest
from elftools.elf.elffile import ELFFile

import nvshmem_lab as nl
from nvshmem_lab.compiler import linking
from nvshmem_lab.compiler.elf.sections import symbol_table
from nvshmem_lab.compiler.nvshmem.device_library import library_objects
from nvshmem_lab.compiler.toolchain import installation
from tests.helpers import SHIFT


def test_the_unpacked_library_links_to_the_same_cubin(monkeypatch):
    assert library_objects(installation.require_nvshmem(), 90)
    unpacked = nl.compile(SHIFT).image
    monkeypatch.setattr(linking, "library_objects", lambda nvshmem, arch: ())
    monkeypatch.setattr(linking, "fingerprint", lambda: "not in the cache")
    assert nl.compile(SHIFT).image == unpacked


def test_an_image_keeps_its_own_variables_and_not_the_hundreds_of_libcudacxx():
    image = nl.compile("__device__ int unused;\n" + SHIFT).image
    names = [symbol.name for symbol in symbol_table(ELFFile(io.BytesIO(image))).iter_symbols()]
    assert {"unused", "nvshmemi_device_state_d"} <= set(names)
    assert not [name for name in names if "numeric_limits" in name]


def test_an_architecture_that_the_library_lacks_is_left_to_the_linker():
    assert library_objects(installation.require_nvshmem(), 11) == ()


@pytest.mark.parametrize(
    ("body", "instruction"),
    [
        ("*x = tex1Dfetch<float>(handle, 0);", "tex.1d"),
        ("\n#ifdef CUDART_VERSION\n*x = 1;\n#endif\n", "st.global"),
        ("*x = dim3(2).x + make_float2(1, 2).y;", "st.global"),
    ],
)
def test_what_nvrtc_builds_in_is_there_when_a_cell_names_it(body, instruction):
    source = f"__global__ void k(float* x, unsigned long long handle) {{ {body} }}"
    assert instruction in nl.compile(source).ptx
