"""The one set of variables that all builds of a source have on a GPU."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from ....compiler.ptx.variables import ADDRESS_TABLE, VariableSymbol
from ....errors import Unsupported
from .driver import checked, cuda
from .module import GpuModule


class Storage(NamedTuple):
    """Where one copy of a variable is."""

    address: int
    size: int


class ModuleVariables:
    """A `__device__` variable lives in the first module that has it, and the others point there.

    Each module keeps its own copy of a `__constant__` one, which only Python can change.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._copies: dict[str, list[Storage]] = {}
        self._modules: list[GpuModule] = []
        self._in_use: set[GpuModule] = set()

    def add(self, module: GpuModule) -> None:
        self._modules.append(module)
        self._in_use.add(module)
        own = {
            each: Storage(address, each.size)
            for each in module.variables
            if (address := module.variable(each.symbol))  # the linker may drop an unused one
        }
        new = [each for each in own if each.name not in self._copies]
        for variable, storage in own.items():
            if variable in new:
                self._copies[variable.name] = [storage]
            elif variable.is_constant:
                self._write(storage.address, self.read(variable.name))
                self._copies[variable.name].append(storage)
        if table := module.variable(ADDRESS_TABLE):
            addresses = [self._address(each) for each in module.variables if not each.is_constant]
            self._write(table, struct.pack(f"<{len(addresses)}Q", *addresses))
            for variable in new:
                if variable.holds_addresses:
                    self._redirect(variable.name, own)

    def remove(self, module: GpuModule) -> None:
        """No module is unloaded before the last, which may still use its variables."""
        self._in_use.remove(module)
        while self._modules and not self._in_use:
            self._modules.pop().unload()

    def read(self, name: str) -> bytes:
        address, size = self._storage(name)[0]
        data = bytearray(size)
        checked(cuda.cuMemcpyDtoHAsync(data, address, size, self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))
        return bytes(data)

    def write(self, name: str, data: bytes) -> None:
        for storage in self._storage(name):
            self._write(storage.address, data)

    def _storage(self, name: str) -> list[Storage]:
        if name not in self._copies:
            raise Unsupported(f"the linker has dropped {name}, since no kernel uses it")
        return self._copies[name]

    def _address(self, variable: VariableSymbol) -> int:
        return self._copies[variable.name][0].address if variable.name in self._copies else 0

    def _redirect(self, name: str, own: dict[VariableSymbol, Storage]) -> None:
        """Its initial value points to its module's own copies, which nothing else uses."""
        data = bytearray(self.read(name))
        for offset in range(0, len(data) - 7, 8):
            (address,) = struct.unpack_from("<Q", data, offset)
            for variable, storage in own.items():
                if 0 <= address - storage.address < storage.size:
                    shared = self._address(variable) + address - storage.address
                    struct.pack_into("<Q", data, offset, shared)
        self.write(name, bytes(data))

    def _write(self, address: int, data: bytes) -> None:
        checked(cuda.cuMemcpyHtoDAsync(address, data, len(data), self._stream))
        checked(cuda.cuStreamSynchronize(self._stream))
