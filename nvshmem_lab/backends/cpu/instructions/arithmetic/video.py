"""The video instructions that CUDA's intrinsics and cub still use, without operand selectors."""

from __future__ import annotations

from ...lowering.handlers import InstructionContext, handles
from .integers import distance
from .words import is_signed, join, shift, split


@handles("vabsdiff2|vabsdiff4 u32 u32 u32 add?", "vabsdiff2|vabsdiff4 s32 s32 s32 add?")
def distances(inst: InstructionContext) -> None:
    ir, (a, b, total) = inst.ir, inst.sources()
    bits = 32 // int(inst.name[-1])
    pairs = zip(split(ir, a, bits), split(ir, b, bits), strict=True)
    lanes = [distance(ir, x, y, is_signed(inst.type)) for x, y in pairs]
    if not inst.has("add"):
        inst.write(join(ir, lanes))
        return
    for lane in lanes:
        total = ir.binary("add", total, ir.resize(lane, 32))
    inst.write(total)


@handles("vadd u32 u32 u32 add")
def add_three(inst: InstructionContext) -> None:
    a, b, c = inst.sources()
    inst.write(inst.ir.binary("add", inst.ir.binary("add", a, b), c))


@handles("vshl|vshr u32 u32 u32 clamp add")
def shift_and_add(inst: InstructionContext) -> None:
    a, count, c = inst.sources()
    shifted = shift(inst.ir, "shl" if inst.name == "vshl" else "lshr", a, count)
    inst.write(inst.ir.binary("add", shifted, c))
