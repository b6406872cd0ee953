"""Which GPUs a worker would see.

A child process asks, because a driver that was initialised in the notebook's process would break
any fork that the user makes later. It runs this file alone, so only the standard library is used.
"""

from __future__ import annotations

import ctypes
import functools
import glob
import json
import os
import subprocess
import sys
import uuid
from collections.abc import Sequence
from typing import NamedTuple

# Attributes of a device, and of a pair.
_COMPUTE_MODE, _MAJOR, _MINOR, _VMM, _GPUDIRECT_OVER_VMM, _MULTICAST = 20, 75, 76, 102, 110, 132
_PEER_ACCESS, _NATIVE_ATOMICS = 2, 3
_SURVEY_SECONDS = 60


class Gpu(NamedTuple):
    """One GPU or MIG slice, as the driver describes it.

    It `has_vmm` if NVSHMEM's heap can grow on it, and `has_rdma` if its host has such a network
    card. `out_of_reach` and `without_atomics` are the UUIDs of other visible GPUs.
    """

    name: str
    uuid: str
    arch: str
    is_exclusive: bool
    memory: int = 0
    has_vmm: bool = True
    has_multicast: bool = False
    is_mig: bool = False
    has_rdma: bool = False
    out_of_reach: Sequence[str] = ()
    without_atomics: Sequence[str] = ()


class Survey(NamedTuple):
    """The GPUs that are visible. `problem` says why there are none."""

    gpus: tuple[Gpu, ...]
    problem: str = ""


def survey() -> Survey:
    return _survey(os.environ.get("CUDA_VISIBLE_DEVICES"))


@functools.cache
def _survey(visible: str | None) -> Survey:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Survey((), "no NVIDIA driver is installed (libcuda.so.1 was not found)")
    command = [sys.executable, "-I", "-S", __file__]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_SURVEY_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        remedy = "it is asked again when Python restarts"
        return Survey((), f"the NVIDIA driver did not answer within {_SURVEY_SECONDS} s ({remedy})")
    gpus = () if done.returncode else tuple(Gpu(*fields) for fields in json.loads(done.stdout))
    setting = "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})"
    return Survey(gpus, "" if gpus else f"{done.stderr.strip() or 'no GPU is visible'}{setting}")


def _query_driver() -> list[Gpu]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if status := driver[function](*arguments):
            name = ctypes.c_char_p(b"an unknown error")
            driver.cuGetErrorName(status, ctypes.byref(name))
            sys.exit(f"the NVIDIA driver answered {(name.value or b'').decode()}")

    def number(function: str, *arguments: object) -> int:
        value = ctypes.c_int()
        call(function, ctypes.byref(value), *arguments)
        return value.value

    def uuid_of(device: int, function: str) -> uuid.UUID:
        identity = ctypes.create_string_buffer(16)
        call(function, identity, device)
        return uuid.UUID(bytes=identity.raw)

    def name_of(device: int) -> str:
        """As CUDA_VISIBLE_DEVICES takes it. Only the second version tells slices apart."""
        card, own = uuid_of(device, "cuDeviceGetUuid"), uuid_of(device, "cuDeviceGetUuid_v2")
        return f"GPU-{own}" if own == card else f"MIG-{own}"

    def attribute(key: int, device: int) -> int:
        """An attribute that the driver is too old for is 0."""
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), key, device)
        return value.value

    def lacking(key: int, device: int) -> list[str]:
        others = [other for other in names if other != device]
        return [names[n] for n in others if not number("cuDeviceGetP2PAttribute", key, device, n)]

    def describe(device: int) -> Gpu:
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        return Gpu(
            name=name.value.decode(),
            uuid=names[device],
            arch=f"sm_{attribute(_MAJOR, device)}{attribute(_MINOR, device)}",
            is_exclusive=bool(attribute(_COMPUTE_MODE, device)),
            memory=memory.value,
            has_vmm=bool(attribute(_VMM, device) and attribute(_GPUDIRECT_OVER_VMM, device)),
            has_multicast=bool(attribute(_MULTICAST, device)),
            is_mig=names[device].startswith("MIG-"),
            has_rdma=bool(glob.glob("/sys/class/infiniband/*")),
            out_of_reach=lacking(_PEER_ACCESS, device),
            without_atomics=lacking(_NATIVE_ATOMICS, device),
        )

    call("cuInit", 0)
    devices = [number("cuDeviceGet", n) for n in range(number("cuDeviceGetCount"))]
    names = {device: name_of(device) for device in devices}
    return [describe(device) for device in devices]


if __name__ == "__main__":
    json.dump(_query_driver(), sys.stdout)
