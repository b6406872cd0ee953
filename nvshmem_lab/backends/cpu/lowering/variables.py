"""Gives a module's variables and functions their addresses."""

from __future__ import annotations

from ....compiler.demangle import demangle
from ....errors import Unsupported
from ....support.sizes import round_up
from ..code import DYNAMIC, GlobalVariable, SharedVariable
from ..layout import C, shared_window, slot_base, slot_start
from ..ptx.syntax import Variable

_MAX_VARIABLES = 4000
# A GPU sets some shared memory aside, in which cooperative groups keep tiles of several warps.
RESERVED = Variable("%reserved_smem_offset_1", "shared", 512, 16)


class Variables:
    """A `__device__` or `__constant__` variable has a slot, and a `__shared__` one a window."""

    def __init__(self, variables: list[Variable], functions: list[str]) -> None:
        if len(variables) > _MAX_VARIABLES:
            raise Unsupported(
                f"the CPU backend takes at most {_MAX_VARIABLES} variables and strings"
            )
        self._globals = [
            each for each in variables if each.space != "shared" and not each.is_extern
        ]
        self.slots = {each.name: C.FIRST_VARIABLE_SLOT + n for n, each in enumerate(self._globals)}
        self.addresses = {name: slot_base(slot) for name, slot in self.slots.items()}
        self.addresses |= {
            name: slot_start(C.FUNCTION_SLOT) + 16 * n for n, name in enumerate(functions)
        }
        self.shared: list[SharedVariable] = []
        self.shared_by_name: dict[str, SharedVariable] = {}
        end = 0
        for variable in sorted(
            (v for v in variables if v.space == "shared"), key=lambda v: v.is_extern
        ):
            # All `extern __shared__` arrays are the same memory.
            if not (variable.is_extern and self.shared and self.shared[-1].size == DYNAMIC):
                size = DYNAMIC if variable.is_extern else variable.size
                self.shared.append(SharedVariable(_source_name(variable), end, size))
                end = round_up(end + variable.size, 16)
            self.addresses[variable.name] = shared_window(len(self.shared) - 1)
            self.shared_by_name[variable.name] = self.shared[-1]

    def initial_values(self) -> list[GlobalVariable]:
        return [
            GlobalVariable(_source_name(each), each.size, self._data(each))
            for each in self._globals
        ]

    def _data(self, variable: Variable) -> bytes:
        data = bytearray(variable.data)
        for position, target, mask in variable.pointers:
            address = (self.addresses.get(target.name, 0) + target.offset) % 2**64
            raw = address.to_bytes(8, "little")
            part = raw[mask.bit_length() // 8 - 1 :][:1] if mask else raw
            data[position : position + len(part)] = part
        return bytes(data)


def _source_name(variable: Variable) -> str:
    name = variable.name.partition("#")[0].removesuffix("$0")
    return "a string" if name.startswith("$str") else demangle(name).rpartition("::")[2]
