"""What the two sides of a cluster have to know about each other, and agree on."""

from __future__ import annotations

import os
import platform
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...backends.gpu.host.backend import gpu_problem
from ...backends.gpu.topology.survey import Gpu, survey
from ...compiler.toolchain import installation
from ...errors import Unsupported
from ...support.version import __version__


class HostInfo(NamedTuple):
    """A process's host, with its software and devices.

    Processes with the same `machine` see the same process ids. `problem` rules out GPUs.
    """

    host: str
    machine: str
    pid: int
    versions: dict[str, str]
    processor: frozenset[str]
    gpus: tuple[Gpu, ...] = ()
    problem: str = ""


def own_host_info(with_gpus: bool = False) -> HostInfo:
    nvshmem = installation.find_nvshmem()
    versions = {
        "nvshmem_lab": __version__,
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "CUDA": str(installation.cuda_major()),
        "NVSHMEM": nvshmem.version if nvshmem else "none",
    }
    host = HostInfo(socket.gethostname(), _machine(), os.getpid(), versions, _processor())
    return host._replace(gpus=survey().gpus, problem=gpu_problem()) if with_gpus else host


def require_same(packages: Sequence[str], ours: HostInfo, engines: Sequence[HostInfo]) -> None:
    for name in packages:
        for engine in engines:
            if engine.versions[name] != ours.versions[name]:
                raise Unsupported(
                    f"{name} is {ours.versions[name]} here, where kernels are compiled, and "
                    f"{engine.versions[name]} on {engine.host}. Install the same on both."
                )


def require_fit_for_cpu_pes(ours: HostInfo, engines: Sequence[HostInfo]) -> None:
    if len({engine.machine for engine in engines}) > 1:
        hosts = ", ".join(dict.fromkeys(engine.host for engine in engines))
        raise Unsupported(
            f"CPU PEs share memory, so their engines must be on one host, and these are on: {hosts}"
        )
    if lacking := sorted(ours.processor - engines[0].processor):
        raise Unsupported(
            f"CPU kernels are compiled for this host's processor, and that of {engines[0].host} "
            f"lacks {', '.join(lacking[:5])}. Run the notebook on a host like it."
        )


def _machine() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"


def _processor() -> frozenset[str]:
    import llvmlite.binding as llvm

    features = [name for name, is_there in llvm.get_host_cpu_features().items() if is_there]
    return frozenset([platform.machine(), *features])
