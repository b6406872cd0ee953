"""Clusters: their barrier, and the addresses of other blocks' shared memory."""

from __future__ import annotations

from ...layout import C
from ...lowering.builder import Value
from ...lowering.failures import CannotLower
from ...lowering.handlers import InstructionContext, handles
from .entries import call

_RANK_BITS = 2**32 - 2**C.RANK_SHIFT
# The last window of addresses is only there to catch an overrun.
_MOST_VARIABLES = 2 ** (C.RANK_SHIFT - C.WINDOW_SHIFT) - 2
_LAST_NUMBER = _RANK_BITS >> C.RANK_SHIFT


@handles("barrier cluster arrive release|relaxed? aligned?")
def arrive(inst: InstructionContext) -> None:
    _require_room_for_ranks(inst)
    call(inst, "cluster_arrive", inst.has("relaxed"))


@handles("barrier cluster wait acquire? aligned?")
def wait(inst: InstructionContext) -> None:
    call(inst, "cluster_wait")


@handles("mapa shared::cluster? u32|u64")
def map_address(inst: InstructionContext) -> None:
    """A rank too large for its bits gets one that no cluster has, so that its use faults."""
    _require_room_for_ranks(inst)
    ir, address, rank = inst.ir, inst.read(1), inst.read(2, "u32")
    other = ir.binary("add", ir.intrinsic("umin", rank, _LAST_NUMBER - 1), 1)
    number = ir.select(ir.compare("eq", rank, _own_rank(inst)), 0, other)
    bits = ir.resize(ir.binary("shl", number, C.RANK_SHIFT), address.bits)
    inst.write(ir.binary("or", ir.binary("and", address, ~_RANK_BITS), bits))


@handles("getctarank shared::cluster? u32|u64")
def rank_of_address(inst: InstructionContext) -> None:
    ir = inst.ir
    number = ir.binary("lshr", ir.resize(inst.read(1), 32), C.RANK_SHIFT)
    inst.write(ir.select(ir.compare("eq", number, 0), _own_rank(inst), ir.binary("sub", number, 1)))


@handles("setmaxnreg inc|dec sync aligned u32", "griddepcontrol launch_dependents|wait")
def tune(inst: InstructionContext) -> None:
    """Registers are not scarce here, and a stream's kernels never overlap."""


def _own_rank(inst: InstructionContext) -> Value:
    return inst.function.context.field("Block.rank", "i32")


def _require_room_for_ranks(inst: InstructionContext) -> None:
    if len(inst.function.analysis.variables.shared) > _MOST_VARIABLES:
        raise CannotLower(f"in a module with more than {_MOST_VARIABLES} shared variables")
