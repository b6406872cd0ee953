"""Guesses which kernel argument or variable each address register points into.

The guess only picks the bounds that an access tries first, so a wrong one costs time and no more.
"""

from __future__ import annotations

from collections.abc import Container

from ....compiler.ptx import effects
from ....compiler.ptx.syntax import Address, Function, Instruction, Operand, Register, Symbol

# A variable's name, or the place of a pointer among the kernel's parameters.
Origin = str | Address

_MIXED = ""
_PASS_THROUGH = {"mov": (1,), "cvt": (1,), "cvta": (1,), "add": (1, 2), "mad": (3,), "selp": (1, 2)}


def find_origins(
    function: Function, variables: Container[str], pointers: Container[str]
) -> dict[Register, Origin]:
    """The origin of each address register. `pointers` names the parameters that are pointers."""
    instructions = [each for each in function.instructions if len(effects.written(each)) == 1]
    parameters = {each.name for each in function.parameters} if function.is_kernel else set()
    made_global = {each.operands[1] for each in instructions if each.name == "cvta"}
    origins: dict[Register, Origin] = {}

    def of(operand: Operand) -> Origin | None:
        if isinstance(operand, Symbol):
            return operand.name if operand.name in variables else None
        return origins.get(operand) if isinstance(operand, Register) else None

    def produced(instruction: Instruction) -> list[Origin | None]:
        source = instruction.operands[-1]
        if instruction.name == "ld" and isinstance(source, Address):
            name = source.base.name if isinstance(source.base, Symbol) else ""
            is_pointer = name in pointers or instruction.operands[0] in made_global
            return [source] if name in parameters and is_pointer else []
        if instruction.name == "sub":  # the distance between two addresses points nowhere
            return [of(instruction.operands[1])] if of(source) is None else []
        positions = _PASS_THROUGH.get(instruction.name, ())
        return [of(each) for n, each in enumerate(instruction.operands) if n in positions]

    is_changing = True
    while is_changing:
        is_changing = False
        for instruction in instructions:
            (register,) = effects.written(instruction)
            found = {
                each for each in [origins.get(register), *produced(instruction)] if each is not None
            }
            merged = _MIXED if len(found) > 1 else next(iter(found), None)
            if merged is not None and merged != origins.get(register):
                origins[register], is_changing = merged, True
    return {register: origin for register, origin in origins.items() if origin != _MIXED}
