"""Gives a module's variables and functions their addresses."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence, Set

from ....compiler.ptx.demangle import demangle
from ....compiler.ptx.syntax import PtxVariable
from ....compiler.ptx.variables import variable_name
from ....support.sizes import round_up
from ..code import (
    DYNAMIC,
    RESERVED_SHARED,
    GlobalVariable,
    Relocation,
    SharedVariable,
    variable_import,
)
from ..layout import C, shared_window, slot_start
from .builder import Value

# A GPU sets some shared memory aside, in which cooperative groups keep tiles of several warps.
# It comes first, and starts as zeros.
RESERVED = PtxVariable(RESERVED_SHARED, "shared", 512, 16)
_SWIZZLE_PERIOD = 1024


class _Starts:
    """Where shared variables begin in their windows.

    A matrix descriptor keeps only an address's low bits, so those must tell one kernel's apart.
    """

    def __init__(self, reached: Sequence[Set[str]]) -> None:
        self._reached, self._ends = reached, [0] * len(reached)

    def take(self, variable: PtxVariable) -> int:
        users = [
            kernel
            for kernel, names in enumerate(self._reached)
            if variable.name in names or variable.is_extern
        ]
        start = max((self._ends[kernel] for kernel in users), default=0)
        for kernel in users:
            self._ends[kernel] = round_up(start + variable.size, _SWIZZLE_PERIOD)
        return int(start % C.DESCRIBED_BYTES)


class ModuleAddresses:
    """A module's variables. The loader gives each `__device__` or `__constant__` one a slot.

    `addresses` are those that are known now: of a `__shared__` variable's window, or a function.
    """

    def __init__(
        self, variables: list[PtxVariable], functions: list[str], reached: Sequence[Set[str]]
    ) -> None:
        """`reached` has the names that each kernel leads to."""
        self._globals = [
            each for each in variables if each.space != "shared" and not each.is_extern
        ]
        self.numbers = {each.name: number for number, each in enumerate(self._globals)}
        self.addresses = {name: _function_address(name) for name in functions}
        self.shared: list[SharedVariable] = []
        self.shared_by_name: dict[str, SharedVariable] = {}
        end, starts = 0, _Starts(reached)
        shared = [each for each in variables if each.space == "shared"]
        for variable in sorted(shared, key=lambda each: (each is not RESERVED, each.is_extern)):
            # All `extern __shared__` arrays are the same memory.
            if not (variable.is_extern and self.shared and self.shared[-1].size == DYNAMIC):
                start = starts.take(variable)
                size = DYNAMIC if variable.is_extern else variable.size
                self.shared.append(SharedVariable(_source_name(variable), end, start, size))
                end = round_up(end + variable.size, 16)
            window = shared_window(len(self.shared) - 1)
            self.addresses[variable.name] = window + self.shared[-1].start
            self.shared_by_name[variable.name] = self.shared[-1]

    def declarations(self) -> list[str]:
        return [f'@"{variable_import(n)}" = external global i8' for n in self.numbers.values()]

    def global_address(self, name: str) -> Value:
        return Value("i64", f'ptrtoint (ptr @"{variable_import(self.numbers[name])}" to i64)')

    def initial_values(self) -> list[GlobalVariable]:
        return list(map(self._initial_value, self._globals))

    def _initial_value(self, variable: PtxVariable) -> GlobalVariable:
        data, relocations = bytearray(variable.data), []
        for position, target, mask in variable.pointers:
            byte = mask.bit_length() // 8 - 1
            part = slice(byte, byte + 1) if mask else slice(0, 8)
            if target.name in self.numbers:
                number = self.numbers[target.name]
                relocations.append(Relocation(position, number, target.offset, part))
            else:
                address = (self.addresses.get(target.name, 0) + target.offset) % 2**64
                raw = address.to_bytes(8, "little")[part]
                data[position : position + len(raw)] = raw
        name = "" if "#" in variable.name else variable_name(variable.name)
        label = _source_name(variable)
        return GlobalVariable(
            variable.name, name, label, variable.size, bytes(data), tuple(relocations)
        )


def _function_address(name: str) -> int:
    """A function's address. It follows from the name, so it is the same in every build."""
    digest = hashlib.blake2b(demangle(name).encode(), digest_size=4).digest()
    return slot_start(C.FUNCTION_SLOT) + 16 * int.from_bytes(digest, "little")


def _source_name(variable: PtxVariable) -> str:
    name = variable.name.partition("#")[0].removesuffix("$0")
    return "a string" if name.startswith("$str") else demangle(name).rpartition("::")[2]
