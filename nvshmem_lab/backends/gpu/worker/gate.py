"""Holds a stream back until a timed launch is all in it.

On an idle stream the first event fires at once, and the time would include the host's own work to
launch the kernel. The gate also lets the PEs start together.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from .driver import checked, cuda, packed

# It opens by itself after this long, since the driver may synchronise inside a launch.
GATE_SECONDS = 0.02

_PTX = f"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry gate(.param .u64 is_open) {{
    .reg .u64 %flag, %deadline, %now;
    .reg .u32 %value;
    .reg .pred %stay;
    ld.param.u64 %flag, [is_open];
    mov.u64 %deadline, %globaltimer;
    add.u64 %deadline, %deadline, {round(GATE_SECONDS * 1e9)};
poll:
    ld.volatile.u32 %value, [%flag];
    mov.u64 %now, %globaltimer;
    setp.eq.u32 %stay, %value, 0;
    setp.lt.and.u64 %stay, %now, %deadline, %stay;
    @%stay bra poll;
    ret;
}}
"""


class Gate:
    """A kernel that holds its stream until the host releases it."""

    def __init__(self) -> None:
        self._module = checked(cuda.cuModuleLoadData(_PTX.encode() + b"\0"))
        self._kernel = checked(cuda.cuModuleGetFunction(self._module, b"gate"))
        host = int(checked(cuda.cuMemHostAlloc(4, cuda.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._is_open = ctypes.c_uint32.from_address(host)
        flag = int(checked(cuda.cuMemHostGetDevicePointer(host, 0)))
        self._arguments = packed(flag.to_bytes(8, "little"))

    @contextlib.contextmanager
    def shut(self, stream: Any) -> Iterator[None]:
        self._is_open.value = 0
        shape = (1, 1, 1, 1, 1, 1, 0)
        checked(cuda.cuLaunchKernel(self._kernel, *shape, stream, self._arguments.address, 0))
        try:
            yield
        finally:
            self._is_open.value = 1
