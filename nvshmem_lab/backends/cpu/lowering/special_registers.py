"""The values of special registers such as %tid."""

from __future__ import annotations

from collections.abc import Callable

from ..layout import C, slot_base
from .builder import Value, constant
from .conventions import CallingConvention

Reader = Callable[[CallingConvention], Value]


def special_register(convention: CallingConvention, name: str) -> Value | None:
    reader = _READERS.get(name)
    return reader(convention) if reader else None


def _fixed(value: int) -> Reader:
    return lambda convention: constant("i64", value)


def _field(path: str, axis: int = 0) -> Reader:
    return lambda convention: convention.function.context.field(path, "i32", axis)


def _by_cluster(operator: str, path: str, axis: int) -> Reader:
    def read(convention: CallingConvention) -> Value:
        width = _field("Grid.cluster", axis)(convention)
        return convention.function.ir.binary(operator, _field(path, axis)(convention), width)

    return read


def _is_in_cluster(convention: CallingConvention) -> Value:
    return convention.function.ir.compare("ugt", _field("Grid.cluster_blocks")(convention), 1)


def _thread_id(axis: int) -> Reader:
    return lambda convention: convention.thread_id(axis)


def _lane(convention: CallingConvention) -> Value:
    return convention.function.ir.binary("and", convention.index(), 31)


def _lanes_from(distance: int, is_inverted: bool) -> Reader:
    def read(convention: CallingConvention) -> Value:
        upper = convention.function.ir.binary("shl", -1 << distance, _lane(convention))
        return convention.function.ir.binary("xor", upper, -1 if is_inverted else 0)

    return read


def _clock(convention: CallingConvention) -> Value:
    return convention.function.context.native("clock", "i64")


def _clock_high(convention: CallingConvention) -> Value:
    return convention.function.ir.binary("lshr", _clock(convention), 32)


_GRID_WORKSPACE = slot_base(C.GRID_SLOT)

# It is one multiprocessor at 1 GHz.
_READERS: dict[str, Reader] = {
    "%laneid": _lane,
    "%warpid": lambda convention: convention.function.ir.binary("lshr", convention.index(), 5),
    "%nwarpid": _fixed(64),
    "%lanemask_eq": lambda convention: convention.function.ir.binary("shl", 1, _lane(convention)),
    "%lanemask_ge": _lanes_from(0, False),
    "%lanemask_gt": _lanes_from(1, False),
    "%lanemask_lt": _lanes_from(0, True),
    "%lanemask_le": _lanes_from(1, True),
    "%dynamic_smem_size": _field("Grid.dynamic_size"),
    "%envreg1": _fixed(_GRID_WORKSPACE >> 32),
    "%envreg2": _fixed(_GRID_WORKSPACE & 0xFFFFFFFF),
    **dict.fromkeys(["%clock", "%clock64", "%globaltimer", "%globaltimer_lo"], _clock),
    **dict.fromkeys(["%clock_hi", "%globaltimer_hi"], _clock_high),
    "%smid": _fixed(0),
    "%nsmid": _fixed(1),
    "%cluster_ctarank": _field("Block.rank"),
    "%cluster_nctarank": _field("Grid.cluster_blocks"),
    "%is_explicit_cluster": _is_in_cluster,
    **{
        f"%{name}.{letter}": reader
        for axis, letter in enumerate("xyz")
        for name, reader in {
            "tid": _thread_id(axis),
            "ntid": _field("Grid.block", axis),
            "ctaid": _field("Block.index", axis),
            "nctaid": _field("Grid.size", axis),
            "clusterid": _by_cluster("udiv", "Block.index", axis),
            "nclusterid": _by_cluster("udiv", "Grid.size", axis),
            "cluster_ctaid": _by_cluster("urem", "Block.index", axis),
            "cluster_nctaid": _field("Grid.cluster", axis),
        }.items()
    },
}
