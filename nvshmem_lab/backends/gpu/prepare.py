"""A program as GPU workers take it. This needs no GPU, so it also serves those of other hosts."""

from __future__ import annotations

from pickle import PickleBuffer

from ...compiler import ptx_text
from ...compiler.program import Program
from ...compiler.traced import TracedProgram
from ..contract import Executable
from .handoff import GpuCode


def prepare(program: Program, knows_driver: bool = True) -> Executable:
    """A driver that we do not know may be too old for our PTX, and gets a cubin."""
    symbols = {name: program.symbol(name) for name in program.kernels}
    image = program.image if knows_driver else program.cubin
    code = GpuCode(PickleBuffer(image), program.uses_nvshmem, program.arch, program.sites)
    if isinstance(program, TracedProgram):
        code = code._replace(variables=tuple(ptx_text.plain_variables(program.ptx)))
    return Executable(code, symbols)
