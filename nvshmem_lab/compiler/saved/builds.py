"""What was built from a saved source. Only the release that wrote it reads it, so it may change."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...support.notices import warn
from ..binaries.cubin import Cubin
from ..elf.damaged import Damaged
from ..frontend.c_types import ArrayType, CType, PointerType, ScalarType
from ..frontend.signatures import Kernels, Parameter, Signature
from ..frontend.translation import Translation
from ..source_program import BuildOutputs
from ..toolchain import installation
from ..toolchain.release import fingerprint
from .archive import Archive, field

IMAGE = "build/image.cubin"
_DEBUG_SECTIONS = "build/debug.ptx"


def encode(built: BuildOutputs, members: dict[str, bytes]) -> dict[str, Any]:
    members[IMAGE], members[_DEBUG_SECTIONS] = built.cubin, built.debug_sections.encode()
    translations = {"outline": built.initial, "final": built.final}
    members |= {f"build/{name}.ptx": each.ptx.encode() for name, each in translations.items()}
    return {
        "release": fingerprint(),
        "cuda": built.cuda_version,
        "nvshmem": built.nvshmem_version,
        "needs_real_headers": built.needs_real_headers,
        "templates": built.initial.kernels.templates,
        **{name: list(map(_plain, each.kernels.values())) for name, each in translations.items()},
    }


def decode(archive: Archive) -> BuildOutputs | None:
    """The build in an archive, or None if there is none or it will not do here."""
    if (saved := archive.manifest.get("build")) is None:
        return None
    try:
        if difference := _difference(saved):
            warn(f"The program was saved with {difference}, so it is built again.")
            return None
        major, minor = map(int, saved["cuda"])
        return BuildOutputs(
            list(map(str, saved["needs_real_headers"])),
            _translation(archive, saved, "outline"),
            _translation(archive, saved, "final"),
            Cubin(archive.read(IMAGE)).data,
            (major, minor),
            saved["nvshmem"],
            archive.text(_DEBUG_SECTIONS),
        )
    except (LookupError, TypeError, ValueError) as error:
        raise Damaged(f"its manifest describes the build wrongly ({error!r})") from None


def _difference(saved: dict[str, Any]) -> str:
    if field(saved, "release", str) != fingerprint():
        return "another release of nvshmem_lab"
    if saved["cuda"][0] != installation.cuda_major():
        return f"CUDA {saved['cuda'][0]}, not {installation.cuda_major()}"
    nvshmem = installation.find_nvshmem()
    if nvshmem and saved["nvshmem"] not in (None, nvshmem.version):
        return f"NVSHMEM {saved['nvshmem']}, not {nvshmem.version}"
    return ""


def _translation(archive: Archive, saved: dict[str, Any], name: str) -> Translation:
    kernels = Kernels(list(map(_signature, saved[name])), list(map(str, saved["templates"])))
    return Translation(archive.text(f"build/{name}.ptx"), kernels, bool(saved["nvshmem"]), ())


def _plain(kernel: Signature) -> dict[str, Any]:
    parameters = [
        vars(each) | {"dtype": _dtype_description(each.dtype), "type": type(each.type).__name__}
        for each in kernel.parameters
    ]
    return vars(kernel) | {"parameters": parameters}


def _signature(saved: dict[str, Any]) -> Signature:
    return Signature(
        field(saved, "name", str),
        field(saved, "symbol", str),
        tuple(map(_parameter, field(saved, "parameters", list))),
        field(saved, "synchronises", bool),
        field(saved, "line", int),
        tuple(map(str, field(saved, "aliases", list))),
    )


def _parameter(saved: dict[str, Any]) -> Parameter:
    dtype = None if saved["dtype"] is None else np.dtype(saved["dtype"])
    if dtype is not None and dtype.hasobject:
        raise ValueError(dtype)
    return Parameter(
        field(saved, "name", str),
        field(saved, "c_type", str),
        dtype,
        field(saved, "is_pointer", bool),
        field(saved, "is_const", bool),
        field(saved, "size", int),
        field(saved, "lanes", int),
        type=None if dtype is None else _probed_type(saved, dtype),
    )


def _probed_type(saved: dict[str, Any], dtype: np.dtype[Any]) -> CType:
    if saved["type"] == PointerType.__name__:
        return PointerType(None)
    if saved["type"] == ArrayType.__name__:
        return ArrayType(ScalarType(dtype), saved["lanes"], is_vector=True)
    return ScalarType(dtype)


def _dtype_description(dtype: np.dtype[Any] | None) -> str | None:
    """A dtype in the form from which `np.dtype` makes it again."""
    if dtype is None:
        return None
    return dtype.str if dtype.type is np.void else dtype.name
