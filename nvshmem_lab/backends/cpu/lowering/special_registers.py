"""The values of special registers such as %tid."""

from __future__ import annotations

from collections.abc import Callable

from ..layout import C, slot_base
from .builder import Value, constant
from .shells import Shell

Reader = Callable[[Shell], Value]


def special_register(shell: Shell, name: str) -> Value | None:
    reader = _READERS.get(name)
    return reader(shell) if reader else None


def _fixed(value: int) -> Reader:
    return lambda shell: constant("i64", value)


def _field(path: str, axis: int = 0) -> Reader:
    return lambda shell: shell.function.context.field(path, "i32", axis)


def _thread_id(axis: int) -> Reader:
    return lambda shell: shell.thread_id(axis)


def _lane(shell: Shell) -> Value:
    return shell.function.ir.binary("and", shell.index(), 31)


def _lanes_from(distance: int, is_inverted: bool) -> Reader:
    def read(shell: Shell) -> Value:
        upper = shell.function.ir.binary("shl", -1 << distance, _lane(shell))
        return shell.function.ir.binary("xor", upper, -1 if is_inverted else 0)

    return read


def _clock(shell: Shell) -> Value:
    return shell.function.context.native("clock", "i64")


def _clock_high(shell: Shell) -> Value:
    return shell.function.ir.binary("lshr", _clock(shell), 32)


_GRID_WORKSPACE = slot_base(C.GRID_SLOT)

# It is one multiprocessor at 1 GHz, on which every block is a cluster by itself.
_READERS: dict[str, Reader] = {
    "%laneid": _lane,
    "%warpid": lambda shell: shell.function.ir.binary("lshr", shell.index(), 5),
    "%nwarpid": _fixed(64),
    "%lanemask_eq": lambda shell: shell.function.ir.binary("shl", 1, _lane(shell)),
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
