"""The video instructions that CUDA's intrinsics and cub still use, without operand selectors."""

from __future__ import annotations

from ...lowering.step import Step, handles
from .integers import distance
from .words import is_signed, join, shift, split


@handles("vabsdiff2|vabsdiff4 u32 u32 u32 add?", "vabsdiff2|vabsdiff4 s32 s32 s32 add?")
def distances(step: Step) -> None:
    ir, (a, b, total) = step.ir, step.sources()
    bits = 32 // int(step.name[-1])
    pairs = zip(split(ir, a, bits), split(ir, b, bits), strict=True)
    lanes = [distance(ir, x, y, is_signed(step.type)) for x, y in pairs]
    if not step.has("add"):
        step.write(join(ir, lanes))
        return
    for lane in lanes:
        total = ir.binary("add", total, ir.resize(lane, 32))
    step.write(total)


@handles("vadd u32 u32 u32 add")
def add_three(step: Step) -> None:
    a, b, c = step.sources()
    step.write(step.ir.binary("add", step.ir.binary("add", a, b), c))


@handles("vshl|vshr u32 u32 u32 clamp add")
def shift_and_add(step: Step) -> None:
    a, count, c = step.sources()
    shifted = shift(step.ir, "shl" if step.name == "vshl" else "lshr", a, count)
    step.write(step.ir.binary("add", shifted, c))
