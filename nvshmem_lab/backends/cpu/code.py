"""A program as it is sent to CPU workers."""

from __future__ import annotations

from typing import NamedTuple

from ..contract import Place

DYNAMIC = -1


class KernelCode(NamedTuple):
    """`problem` says why it cannot run, if it cannot."""

    entry: str
    parameter_offsets: tuple[int, ...]
    stack_size: int
    saved_size: int
    suspends: bool
    max_threads: int
    static_shared: int
    problem: str


class GlobalVariable(NamedTuple):
    name: str
    size: int
    data: bytes


class SharedVariable(NamedTuple):
    """`size` is DYNAMIC for an `extern __shared__` array."""

    name: str
    offset: int
    size: int


class ObjectCode(NamedTuple):
    """Generated code numbers the `sites` from 1."""

    machine_code: bytes
    kernels: dict[str, KernelCode]
    variables: list[GlobalVariable]
    shared: list[SharedVariable]
    sites: list[Place]
    exports: list[str]


class CpuCode(NamedTuple):
    program: ObjectCode
    runtime: ObjectCode
