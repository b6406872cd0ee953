"""%tid and its kin."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..layout import C, slot_base
from .builder import Value, constant

if TYPE_CHECKING:
    from .function import FunctionLowering

Reader = Callable[["FunctionLowering"], Value]


def special_register(function: FunctionLowering, name: str) -> Value | None:
    reader = _READERS.get(name)
    return reader(function) if reader else None


def _fixed(value: int) -> Reader:
    return lambda function: constant("i64", value)


def _field(path: str, axis: int = 0) -> Reader:
    return lambda function: function.context.field(path, "i32", axis)


def _thread_id(axis: int) -> Reader:
    return lambda function: function.shell.thread_id(axis)


def _lane(function: FunctionLowering) -> Value:
    return function.ir.binary("and", function.shell.index(), 31)


def _lanes_from(distance: int, is_inverted: bool) -> Reader:
    def read(function: FunctionLowering) -> Value:
        upper = function.ir.binary("shl", -1 << distance, _lane(function))
        return function.ir.binary("xor", upper, -is_inverted)

    return read


def _clock(function: FunctionLowering) -> Value:
    return function.context.native("clock", "i64")


def _clock_high(function: FunctionLowering) -> Value:
    return function.ir.binary("lshr", _clock(function), 32)


_GRID_WORKSPACE = slot_base(C.GRID_SLOT)

# It is one multiprocessor at 1 GHz, on which every block is a cluster by itself.
_READERS: dict[str, Reader] = {
    "%laneid": _lane,
    "%warpid": lambda function: function.ir.binary("lshr", function.shell.index(), 5),
    "%nwarpid": _fixed(64),
    "%lanemask_eq": lambda function: function.ir.binary("shl", 1, _lane(function)),
    "%lanemask_ge": _lanes_from(0, False),
    "%lanemask_gt": _lanes_from(1, False),
    "%lanemask_lt": _lanes_from(0, True),
    "%lanemask_le": _lanes_from(1, True),
    "%dynamic_smem_size": _field("Pe.dynamic_size"),
    "%envreg1": _fixed(_GRID_WORKSPACE >> 32),
    "%envreg2": _fixed(_GRID_WORKSPACE & 0xFFFFFFFF),
    **dict.fromkeys(["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"], _clock),
    **dict.fromkeys(["%clock_hi", "%globaltimer_hi"], _clock_high),
    **dict.fromkeys(["%smid", "%cluster_ctarank", "%is_explicit_cluster"], _fixed(0)),
    **dict.fromkeys(["%nsmid", "%cluster_nctarank"], _fixed(1)),
    **{
        f"%{name}.{letter}": reader
        for axis, letter in enumerate("xyz")
        for name, reader in {
            "tid": _thread_id(axis),
            "ntid": _field("Pe.block", axis),
            "ctaid": _field("Block.index", axis),
            "nctaid": _field("Pe.grid", axis),
            "clusterid": _field("Block.index", axis),
            "nclusterid": _field("Pe.grid", axis),
            "cluster_ctaid": _fixed(0),
            "cluster_nctaid": _fixed(1),
        }.items()
    },
}
