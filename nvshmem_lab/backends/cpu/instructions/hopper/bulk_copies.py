"""Bulk copies and reductions, plain and by tensor map, and the asynchronous stores of clusters."""

from __future__ import annotations

from .....compiler.ptx.syntax import Operand, OperandGroup, bits_of
from ...formats import number_format
from ...lowering.addresses import is_shared
from ...lowering.builder import Value, constant
from ...lowering.failures import CannotLower
from ...lowering.handlers import InstructionContext, handles
from .entries import address, call, combination, tell_checker

_MBARRIER = "mbarrier::complete_tx::bytes"
_HINT = "L2::cache_hint?"
_LOAD = f"shared::cta|shared::cluster global {_MBARRIER} multicast::cluster? {_HINT}"
_STORE = f"global shared::cta bulk_group {_HINT}"
_TO_BLOCK = f"shared::cluster shared::cta {_MBARRIER}"
_TENSOR = "tensor 1d|2d|3d|4d|5d tile?"
_PRIORITY = "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"
_MOST_AXES = 5


@handles(
    *(f"cp async bulk {ends}" for ends in (_LOAD, _STORE, _TO_BLOCK)),
    *(
        f"cp reduce async bulk {ends} {operation}"
        for ends in (_STORE, _TO_BLOCK)
        for operation in ("and|or|xor b32|b64", "add|min|max s32|u32|s64|u64", "inc|dec u32")
    ),
    f"cp reduce async bulk {_STORE} add f32|f64",
    f"cp reduce async bulk {_STORE} add|min|max noftz? f16|bf16",
)
def bulk_copy(inst: InstructionContext) -> None:
    is_store = inst.has("bulk_group")
    destination = address(inst, inst.operands[0], not is_store)
    source = address(inst, inst.operands[1], is_store or not inst.has("global"))
    element = number_format(inst.type) if inst.types else 0
    ends = destination, source, inst.read(2, "u32")
    call(inst, "bulk_copy", combination(inst), element, *_completion(inst, 3), *ends)


@handles(
    f"cp async bulk {_TENSOR} {_LOAD}",
    f"cp async bulk {_TENSOR} {_STORE}",
    f"cp reduce async bulk {_TENSOR} {_STORE} add|min|max|inc|dec|and|or|xor",
)
def tensor_copy(inst: InstructionContext) -> None:
    is_store = inst.has("bulk_group")
    tensor_map, corner = inst.parts(0 if is_store else 1)
    shared = address(inst, inst.operands[1 if is_store else 0], is_shared=True)
    coordinates: list[Value | int] = [inst.read(each, "s32") for each in _items(corner)]
    rank = len(coordinates)
    if not inst.has(f"{rank}d"):
        raise CannotLower("with this many coordinates")
    coordinates += [0] * (_MOST_AXES - rank)
    places = shared, address(inst, tensor_map, is_shared=False)
    call(inst, "tensor_copy", combination(inst), rank, *_completion(inst, 2), *places, *coordinates)


@handles(
    f"st async weak? cluster? shared::cluster? {_MBARRIER} v2|v4? b32|b64|u32|u64|s32|s64|f32|f64",
    f"red async relaxed cluster shared::cluster? {_MBARRIER} add|min|max|inc|dec|and|or|xor "
    "b32|u32|s32|u64|s64",
)
def store_to_block(inst: InstructionContext) -> None:
    destination, barrier = (
        address(inst, inst.operands[position], is_shared(inst.instruction)) for position in (0, 2)
    )
    for lane, source in enumerate(inst.parts(1)):
        place = inst.ir.binary("add", destination, lane * bits_of(inst.type) // 8)
        manner = combination(inst), number_format(inst.type)
        call(inst, "store_async", *manner, barrier, place, inst.read(source))


@handles("cp async bulk commit_group")
def commit(inst: InstructionContext) -> None:
    tell_checker(inst, "commit_bulk_copies")


@handles("cp async bulk wait_group read?")
def wait(inst: InstructionContext) -> None:
    tell_checker(inst, "wait_for_bulk_copies", inst.read(0, "u32"), inst.has("read"))


@handles(
    f"cp async bulk prefetch L2 global {_HINT}",
    f"cp async bulk prefetch {_TENSOR} L2 global {_HINT}",
    "prefetch const|param? tensormap",
    "prefetch global? L2::evict_last|L2::evict_normal",
    "applypriority global? L2::evict_normal",
)
def prefetch(inst: InstructionContext) -> None:
    """There is no cache to fill."""


@handles(f"createpolicy fractional|range global? {_PRIORITY} {_PRIORITY}? b64")
def cache_policy(inst: InstructionContext) -> None:
    """Whatever takes a policy ignores it."""
    inst.write(constant("i64", 0))


def _completion(inst: InstructionContext, position: int) -> tuple[Value | int, Value | int]:
    """The mbarrier, and the mask of blocks that follows it. Each is 0 if there is none."""
    if inst.has("bulk_group"):
        return 0, 0
    mask = inst.read(position + 1, "u16") if inst.has("multicast::cluster") else 0
    return address(inst, inst.operands[position], is_shared=True), mask


def _items(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, OperandGroup) else (operand,)
