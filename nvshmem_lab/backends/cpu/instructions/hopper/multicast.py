"""The instruction that lowering/multimem.py spells multimem out with."""

from __future__ import annotations

from ...layout import C, offset_of, size_of
from ...lowering.handlers import InstructionContext, handles


@handles("multimem member")
def member(inst: InstructionContext) -> None:
    """`address|more, multicast, rank`: that member's address, and whether another follows it."""
    ir, function = inst.ir, inst.function
    multicast, rank = inst.read(1, "u64"), inst.read(2, "u32")
    team = ir.binary("sub", ir.binary("lshr", multicast, C.PEER_SHIFT), C.FIRST_MULTICAST)
    with ir.when(ir.compare("uge", team, C.TEAMS), is_rare=True):
        function.fail(C.NOT_MULTICAST)
        function.unreachable()
    teams = ir.offset(function.context.pe, offset_of("Pe.teams"))
    members = ir.offset(teams, ir.binary("mul", team, size_of("Members")))
    first, stride, size = (
        ir.load("i32", members, offset_of(f"Members.{name}"))
        for name in ("first", "stride", "size")
    )
    pe = ir.resize(ir.binary("add", first, ir.binary("mul", rank, stride)), 64)
    own = ir.binary("and", multicast, 2**C.PEER_SHIFT - 1)
    address, more = inst.parts(0)
    inst.write(
        ir.binary("or", own, ir.binary("shl", ir.binary("add", pe, 1), C.PEER_SHIFT)), address
    )
    inst.write(ir.compare("ult", ir.binary("add", rank, 1), size), more)
