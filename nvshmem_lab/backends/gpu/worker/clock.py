"""Notes the GPU's time at a point in a stream, by the clock that the trace recorder reads."""

from __future__ import annotations

from typing import Any

from .driver import Arguments, checked, cuda

_PTX = b"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry note_time(.param .u64 place) {
    .reg .u64 %place, %now;
    ld.param.u64 %place, [place];
    mov.u64 %now, %globaltimer;
    st.u64 [%place], %now;
    ret;
}
\0"""


class StreamClock:
    """A kernel that stores the time."""

    def __init__(self) -> None:
        self._module = checked(cuda.cuModuleLoadData(_PTX))
        self._kernel = checked(cuda.cuModuleGetFunction(self._module, b"note_time"))

    def note_time(self, address: int, stream: Any) -> None:
        arguments = Arguments(address.to_bytes(8, "little"))
        checked(
            cuda.cuLaunchKernel(self._kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments.address, 0)
        )
