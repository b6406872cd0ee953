"""Holds the table against the NVSHMEM that is installed."""

import pytest

import nvshmem_lab as nl
from nvshmem_lab.compiler.nvshmem import device_api, real_headers
from nvshmem_lab.compiler.toolchain import installation
from nvshmem_lab.compiler.toolchain.compilers import CompileJob, compiler_named
from tests.helpers import COMPILERS, needs_nvcc

CALLS = list(device_api.calls().values())
POINT_TO_POINT = [call for call in CALLS if not call.family.is_collective]
COLLECTIVES = [call for call in CALLS if call.family.is_collective]
# nvcc takes minutes over these, and gets the same text as NVRTC.
NVCC_IF_EXHAUSTIVE = ["nvrtc", pytest.param("nvcc", marks=[needs_nvcc, pytest.mark.exhaustive])]
ONE_A_FAMILY = [
    "nvshmem_barrier",
    "nvshmemx_sync_all_warp",
    "nvshmemx_float_broadcast_block",
    "nvshmem_alltoallmem",
    "nvshmemx_int64_fcollect_warp",
    "nvshmem_uint_xor_reduce",
    "nvshmemx_half_max_reducescatter_block",
]


def is_in_real_headers(call):
    # 3.4.5 misspells these as put6.
    is_misspelt = call.name.startswith("nvshmemx_put16_signal")
    return not (is_misspelt and installation.require_nvshmem().version.startswith("3.4."))


def calling(calls):
    """A kernel that makes each call, with arguments that the optimiser cannot know."""
    lines = ["#include <nvshmem.h>", "#include <nvshmemx.h>"]
    for number, call in enumerate(calls):
        arguments = ", ".join(
            f"*({c_type}*)(in + {n})" for n, (c_type, _) in enumerate(call.parameters)
        )
        result = "" if call.result == "void" else f"*({call.result}*)in = "
        lines.append(
            f"__global__ void k{number}(double* in) {{ {result}{call.name}({arguments}); }}"
        )
    return "\n".join(lines)


def test_signatures_and_constants_are_those_of_the_real_headers():
    checks = [
        f"static_assert(cuda::std::is_same<decltype(&{call.name}), "
        f'{call.result} (*)({", ".join(c_type for c_type, _ in call.parameters)})>::value, "{call.name}");'
        for call in filter(is_in_real_headers, CALLS)
    ]
    constants = device_api.MACROS.copy()
    for members in device_api.ENUMERATIONS.values():
        constants |= members
    checks += [f'static_assert({name} == {n}, "{name}");' for name, n in constants.items()]
    checks += [f"{name} of_{name};" for name in device_api.ENUMERATIONS]
    source = "\n".join(
        [real_headers.PRELUDE, "#include <nvshmem.h>\n#include <nvshmemx.h>", *checks]
    )
    job = CompileJob(source, {}, "sm_90", "ptx", True, (installation.require_nvshmem().include,))
    output = compiler_named("nvrtc").compile(job)
    assert output.code, output.log


def test_every_call_reduces_to_a_primitive_that_can_be_found_by_its_symbol():
    for call in CALLS:
        primitive = call.primitive
        assert primitive.primitive == primitive
        assert device_api.primitive_of(primitive.symbol) == primitive
        assert call.element.size % primitive.element.size == 0


def assert_links(calls, **keywords):
    program = nl.compile(calling(calls), **keywords)
    assert program.build == keywords.get("build", "quick")
    assert program.image.startswith(b"\x7fELF")
    assert [
        kernel.synchronises
        for kernel in map(program.kernels.get, (f"k{n}" for n in range(len(calls))))
    ] == [call.family.blocks for call in calls]


@pytest.mark.parametrize("compiler", NVCC_IF_EXHAUSTIVE)
def test_every_point_to_point_call_links(compiler):
    assert_links(POINT_TO_POINT, compiler=compiler)


@pytest.mark.parametrize("compiler", NVCC_IF_EXHAUSTIVE)
def test_one_collective_of_each_family_links(compiler):
    calls = [device_api.calls()[name] for name in ONE_A_FAMILY]
    assert {call.family.operation for call in calls} == {
        call.family.operation for call in COLLECTIVES
    }
    assert_links(calls, compiler=compiler)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_calls_that_the_device_library_misnames_link_in_the_full_build(compiler):
    names = [
        "nvshmem_int_put_signal",
        "nvshmemx_putmem_signal_nbi_block",
        "nvshmem_int8_p",
        "nvshmem_char_p",
        "nvshmem_schar_g",
    ]
    assert_links([device_api.calls()[name] for name in names], compiler=compiler, build="full")


@pytest.mark.exhaustive
@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_point_to_point_call_links_in_the_full_build(compiler):
    assert_links(list(filter(is_in_real_headers, POINT_TO_POINT)), compiler=compiler, build="full")


@pytest.mark.exhaustive
@pytest.mark.timeout(0)
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    "kind", sorted({(call.family.operation, call.variant) for call in COLLECTIVES}), ids="-".join
)
def test_every_collective_links(kind, compiler):
    calls = [call for call in COLLECTIVES if (call.family.operation, call.variant) == kind]
    assert_links(calls, compiler=compiler)
