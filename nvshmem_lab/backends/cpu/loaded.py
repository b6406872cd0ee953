"""A program's machine code and variables, in one worker."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable

from ...errors import PoolError
from ...support.sizes import round_up
from .arena import Arena
from .code import CpuCode, ObjectCode
from .machine import Library


class Runtime:
    def __init__(self, code: ObjectCode) -> None:
        self._library = Library(code.machine_code)
        self.exports = {name: self._library.address(name) for name in code.exports}

    @functools.cache  # noqa: B019  (a runtime lasts as long as its worker)
    def native(self, name: str, arguments: int) -> Callable[..., int]:
        """It takes a Block, a Thread and then this many more. Calling it releases the GIL."""
        signature = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * (2 + arguments))
        return signature(self.exports[f"nvlab_{name}"])


_runtimes: dict[bytes, Runtime] = {}


class LoadedCode:
    def __init__(self, code: CpuCode) -> None:
        if code.runtime.machine_code not in _runtimes:
            _runtimes[code.runtime.machine_code] = Runtime(code.runtime)
        self.runtime = _runtimes[code.runtime.machine_code]
        self.program = code.program
        self.library = Library(code.program.machine_code, self.runtime.exports)


class CpuModule:
    """`offsets` say where each variable is in any PE's part of the arena."""

    def __init__(self, code: CpuCode, arena: Arena, pe: int) -> None:
        self._arena, self._pe = arena, pe
        variables = code.program.variables
        *starts, size = itertools.accumulate((round_up(v.size, 256) for v in variables), initial=0)
        if (offset := arena.take_private(pe, size)) is None:
            raise PoolError(f"there is no room for {size} bytes of __device__ variables")
        self._offset = offset
        self.offsets = [offset + start for start in starts]
        for variable, start in zip(variables, self.offsets, strict=True):
            arena.view(pe, start, len(variable.data))[:] = variable.data
        self.code = LoadedCode(code)

    def unload(self) -> None:
        self.code.library.close()
        self._arena.give_back_private(self._pe, self._offset)
