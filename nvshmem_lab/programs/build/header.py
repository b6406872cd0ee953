"""The `nvshmem.h` of a whole program: the quick build's device API, and the host API.

It serves both backends, and declares only the calls that a source mentions.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ...compiler.frontend.unit import Unit
from ...compiler.nvshmem import device_api, slim_header
from ...compiler.nvshmem.device_api import Call
from ...compiler.toolchain import installation
from ..host_api import HostCall, host_calls

NATIVE_FOLDER = Path(__file__).parents[1] / "native"
HEADER_NAMES = (*slim_header.HEADER_NAMES, "nvshmem_host.h")

_DRIVER_NAME = re.compile(r"CU[a-z_]|cu[A-Z]|CUDA_(SUCCESS|ERROR_|VERSION)")


def program_header(unit: Unit) -> str:
    on_device = slim_header.mentioned(device_api.calls(), unit.words, unit.pastes_tokens)
    on_host = slim_header.mentioned(host_calls(), unit.words, unit.pastes_tokens)
    names = [*unit.words, *(each.name for each in on_device), *(each.name for each in on_host)]
    version = zip(("MAJOR", "MINOR", "PATCH"), installation.nvshmem_version(), strict=True)
    return "\n".join(
        [
            "#ifndef NVLAB_PROGRAM_HEADER\n#define NVLAB_PROGRAM_HEADER",
            (NATIVE_FOLDER / "nvshmem_host.h").read_text(),
            *(f"#define NVSHMEM_VENDOR_{part}_VERSION {number}" for part, number in version),
            *slim_header.constants(),
            *_incidental_includes(unit, names),
            "#ifdef __CUDACC__",
            *slim_header.primitive_declarations(on_device),
            *map(_device_definition, on_device),
            "#endif",
            *map(_host_declaration, on_host),
            "#endif\n",
        ]
    )


def _incidental_includes(unit: Unit, names: list[str]) -> Iterator[str]:
    """The real header brings these along, and programs rely on that."""
    if any(map(_DRIVER_NAME.match, names)):
        yield "#include <cuda.h>"
    yield "#ifdef __cplusplus"
    yield from slim_header.incidental_includes(names)
    if "std" in unit.words:
        yield "#include <algorithm>\n#include <type_traits>"
    yield "#endif"


def _device_definition(call: Call) -> str:
    """nvcc reads host functions in its device pass too, so there they must find the name."""
    if call.name not in host_calls():
        return f"__device__ __forceinline__ {slim_header.forwarder(call)}"
    definition = f"__host__ __device__ __forceinline__ {slim_header.forwarder(call)}"
    return f"#ifdef __CUDA_ARCH__\n{definition}\n#endif"


def _host_declaration(call: HostCall) -> str:
    if call.is_on_stream:
        return f"NVLAB_EXTERN {call.declaration()};"
    return f"#ifndef __CUDA_ARCH__\nNVLAB_EXTERN __host__ __device__ {call.declaration()};\n#endif"
