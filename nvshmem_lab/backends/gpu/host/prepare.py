"""A program as GPU workers take it. This needs no GPU, so it also serves those of other hosts."""

from __future__ import annotations

from pickle import PickleBuffer

from ....compiler.compiled import CompiledProgram
from ....compiler.ptx.variables import ADDRESS_TABLE
from ....support.notices import warn_once
from ...contract import Executable
from ..code import GpuCode


def prepare(program: CompiledProgram, knows_driver: bool = True) -> Executable:
    """A driver that we do not know may be too old for our PTX, and gets a cubin."""
    symbols = {name: program.symbol(name) for name in program.kernels}
    image = program.image if knows_driver else program.cubin
    variables = tuple(program.variables)
    if variables and ADDRESS_TABLE.encode() in image and ".callprototype" in program.ptx:
        warn_once(
            "warning: on a GPU, a function's address holds only in the build that took it, and "
            "this launch uses another build. If a variable holds such an address, list "
            "template instances in instantiate=[…], time with inline=False, and trace on the CPU."
        )
    code = GpuCode(
        PickleBuffer(image), program.uses_nvshmem, program.arch, program.sites, variables
    )
    sizes = {each.name: each.size for each in variables}
    # Its waits and its trace go to addresses that the module holds.
    return Executable(code, symbols, sizes, serves_one_stream=bool(program.sites.calls))
