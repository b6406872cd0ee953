"""Which instructions need the runtime's part for Hopper, in runtime/hopper/."""

from __future__ import annotations

from ....compiler.ptx.syntax import Instruction

# It stands for any of that part's functions, where only the stack that they take matters.
ANY_ENTRY = "call_hopper"

_NAMES = ("mbarrier", "mma", "wmma", "wgmma", "tensormap")
_MODIFIERS = ("bulk", "mbarrier", "mbarrier::complete_tx::bytes")


def needs_hopper_runtime(instruction: Instruction) -> bool:
    name, modifiers = instruction.name, instruction.modifiers
    if name == "fence":
        return "proxy" in modifiers
    return (
        name in _NAMES or is_cluster_barrier(instruction) or any(m in _MODIFIERS for m in modifiers)
    )


def is_cluster_barrier(instruction: Instruction) -> bool:
    return instruction.name == "barrier" and "cluster" in instruction.modifiers


def reaches_other_blocks(instruction: Instruction) -> bool:
    is_multicast = "multicast::cluster" in instruction.modifiers
    return instruction.name == "mapa" or is_multicast or is_cluster_barrier(instruction)
