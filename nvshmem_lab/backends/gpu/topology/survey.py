"""Which GPUs a worker would see.

A child process asks, because a driver that was initialised in the notebook's process would break
any fork that the user makes later. It runs this file alone, so only the standard library is used.
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import subprocess
import sys
import uuid
from typing import NamedTuple

_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76
_SURVEY_SECONDS = 60


class Gpu(NamedTuple):
    """One GPU, as the driver describes it."""

    name: str
    uuid: str
    arch: str
    is_exclusive: bool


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
        return Survey((), f"the NVIDIA driver did not answer within {_SURVEY_SECONDS} s")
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

    def describe(device: int) -> Gpu:
        name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceGetUuid", identity, device)
        mode, major, minor = (
            number("cuDeviceGetAttribute", key, device) for key in (_COMPUTE_MODE, _MAJOR, _MINOR)
        )
        identifier = f"GPU-{uuid.UUID(bytes=identity.raw)}"
        return Gpu(name.value.decode(), identifier, f"sm_{major}{minor}", mode != 0)

    call("cuInit", 0)
    return [describe(number("cuDeviceGet", n)) for n in range(number("cuDeviceGetCount"))]


if __name__ == "__main__":
    json.dump(_query_driver(), sys.stdout)
