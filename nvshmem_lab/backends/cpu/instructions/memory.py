"""Loads, stores and fences. There are no caches here, so hints about them change nothing."""

from __future__ import annotations

import dataclasses

from ....compiler.ptx.syntax import Constant, Register, bits_of
from ..layout import C
from ..lowering.addresses import copy_bytes
from ..lowering.builder import Value, constant
from ..lowering.emitter import llvm_type
from ..lowering.failures import CannotLower
from ..lowering.handlers import InstructionContext, handles

SCOPES = "cta|cluster|gpu|sys"
_TYPES = "v2|v4? b8|b16|b32|b64|b128|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64"
_SPACES = "global|local|shared|shared::cta|param|param::entry|param::func"
_EVICTION = "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate?"
_PREFETCH = "L2::64B|L2::128B|L2::256B?"
_ORDERINGS = {
    "volatile": "monotonic",
    "relaxed": "monotonic",
    "acquire": "acquire",
    "release": "release",
}


@handles(
    f"ld weak? {_SPACES}|const? ca|cg|cs|lu|cv? nc? {_EVICTION} L2::cache_hint? {_PREFETCH} "
    f"{_TYPES}",
    f"ld volatile {_SPACES}? {_PREFETCH} {_TYPES}",
    f"ld mmio? relaxed|acquire {SCOPES} {_SPACES}? {_EVICTION} L2::cache_hint? {_PREFETCH} "
    f"{_TYPES}",
    f"ldu global? {_TYPES}",
)
def load(inst: InstructionContext) -> None:
    size, targets = bits_of(inst.type) // 8, inst.parts(0)
    ir, pointer = inst.function.addresses.parameter(inst.operands[1]) or (
        inst.ir,
        _pointer(inst, 1, len(targets), C.READS),
    )
    for lane, target in enumerate(targets):
        if ordering := _ordering(inst):
            place = ir.offset(pointer, lane * size)
            text = f"load atomic i{8 * size}, {place} {ordering}, align {size}"
            value = ir.emit(f"i{8 * size}", text)
        else:
            value = ir.load(llvm_type(inst.type), pointer, lane * size)
        inst.write(value, target, signed=inst.type[0] == "s")


@handles(
    f"st weak? {_SPACES}? wb|cg|cs|wt? {_EVICTION} L2::cache_hint? {_TYPES}",
    f"st volatile {_SPACES}? {_TYPES}",
    f"st mmio? relaxed|release {SCOPES} {_SPACES}? {_EVICTION} L2::cache_hint? {_TYPES}",
)
def store(inst: InstructionContext) -> None:
    ir, size = inst.ir, bits_of(inst.type) // 8
    values = [inst.read(source) for source in inst.parts(1)]
    if inst.has("release"):
        note_release(inst)
    parameter = inst.function.addresses.parameter(inst.operands[0])
    pointer = parameter[1] if parameter else _pointer(inst, 0, len(values), C.WRITES)
    for lane, value in enumerate(values):
        place = ir.offset(pointer, lane * size)
        if not parameter and inst.function.latches.may_be_polling:
            bits = ir.as_integer(value)
            inst.function.context.note_progress_if(
                ir.compare("ne", bits, ir.load(bits.type, place))
            )
        if ordering := _ordering(inst):
            ir.statement(f"store atomic {ir.as_integer(value)}, {place} {ordering}, align {size}")
        else:
            ir.store(value, place)


@handles(f"fence sc|acq_rel|acquire|release? {SCOPES}", "membar cta|gl|sys")
def fence(inst: InstructionContext) -> None:
    note_release(inst)
    # All threads of a block run on one thread of the host.
    inst.ir.statement(
        'fence syncscope("singlethread") seq_cst' if inst.has("cta") else "fence seq_cst"
    )


@handles(f"cp async ca|cg shared|shared::cta global L2::cache_hint? {_PREFETCH}")
def copy_async(inst: InstructionContext) -> None:
    """It is done at once, which is one of the things that it may be."""
    ir, addresses, size = inst.ir, inst.function.addresses, inst.operands[2]
    if not isinstance(size, Constant):
        raise CannotLower("with a size that is not a constant")
    nbytes = int(size.value)
    target = addresses.pointer(inst.operands[0], inst.instruction, nbytes, C.WRITES)
    ir.store(constant(f"i{8 * nbytes}", 0), target)
    wanted = _bytes_to_copy(inst, nbytes)
    with ir.when(ir.compare("ne", wanted, 0)):
        from_global = dataclasses.replace(inst.instruction, modifiers=())
        source = addresses.pointer(inst.operands[1], from_global, nbytes, C.READS)
        copy_bytes(ir, target, source, ir.resize(wanted, 64))


@handles(
    "cp async commit_group|wait_group|wait_all",
    "prefetch global|local? L1|L2 L2::evict_last|L2::evict_normal?",
    "prefetchu L1",
)
def nothing_to_do(inst: InstructionContext) -> None:
    """Copies have been done already, and there is no cache to fill."""


def note_release(inst: InstructionContext) -> None:
    if inst.function.analysis.is_checked:
        inst.function.publish_position()
        inst.function.context.native("fence", "i64")


def _bytes_to_copy(inst: InstructionContext, nbytes: int) -> Value:
    extra = inst.operands[3 : len(inst.operands) - inst.has("L2::cache_hint")]
    if not extra:
        return constant("i32", nbytes)
    if isinstance(extra[0], Register) and extra[0].type == "pred":
        return inst.ir.select(inst.read(extra[0], "pred"), constant("i32", 0), nbytes)
    return inst.ir.intrinsic("umin", inst.read(extra[0], "u32"), nbytes)


def _pointer(inst: InstructionContext, position: int, lanes: int, access: int) -> Value:
    if lanes != int(inst.pick("v2", "v4")[1:] or 1):
        raise CannotLower("with a vector of another length")
    nbytes = lanes * bits_of(inst.type) // 8
    if inst.has(*_ORDERINGS):
        access |= C.IS_ATOMIC
    return inst.function.addresses.pointer(
        inst.operands[position], inst.instruction, nbytes, access
    )


def _ordering(inst: InstructionContext) -> str:
    return _ORDERINGS.get(inst.pick(*_ORDERINGS), "")
