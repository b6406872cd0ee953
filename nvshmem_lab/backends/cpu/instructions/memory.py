"""Loads, stores and fences. There are no caches here, so hints about them change nothing."""

from __future__ import annotations

import dataclasses

from ....compiler.ptx.syntax import Constant, Register, bits_of
from ..layout import C
from ..lowering.addresses import copy_bytes
from ..lowering.builder import Value, constant
from ..lowering.emitter import llvm_type
from ..lowering.refused import Refused
from ..lowering.step import Step, handles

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
def load(step: Step) -> None:
    size, targets = bits_of(step.type) // 8, step.parts(0)
    ir, pointer = step.function.addresses.parameter(step.operands[1]) or (
        step.ir,
        _pointer(step, 1, len(targets), C.READS),
    )
    for lane, target in enumerate(targets):
        if ordering := _ordering(step):
            place = ir.offset(pointer, lane * size)
            text = f"load atomic i{8 * size}, {place} {ordering}, align {size}"
            value = ir.emit(f"i{8 * size}", text)
        else:
            value = ir.load(llvm_type(step.type), pointer, lane * size)
        step.write(value, target, signed=step.type[0] == "s")


@handles(
    f"st weak? {_SPACES}? wb|cg|cs|wt? {_EVICTION} L2::cache_hint? {_TYPES}",
    f"st volatile {_SPACES}? {_TYPES}",
    f"st mmio? relaxed|release {SCOPES} {_SPACES}? {_EVICTION} L2::cache_hint? {_TYPES}",
)
def store(step: Step) -> None:
    ir, size = step.ir, bits_of(step.type) // 8
    values = [step.read(source) for source in step.parts(1)]
    if step.has("release"):
        note_release(step)
    parameter = step.function.addresses.parameter(step.operands[0])
    pointer = parameter[1] if parameter else _pointer(step, 0, len(values), C.WRITES)
    for lane, value in enumerate(values):
        place = ir.offset(pointer, lane * size)
        if not parameter and step.function.latches.may_be_polling:
            bits = ir.as_integer(value)
            step.function.context.note_progress_if(
                ir.compare("ne", bits, ir.load(bits.type, place))
            )
        if ordering := _ordering(step):
            ir.statement(f"store atomic {ir.as_integer(value)}, {place} {ordering}, align {size}")
        else:
            ir.store(value, place)


@handles(f"fence sc|acq_rel|acquire|release? {SCOPES}", "membar cta|gl|sys")
def fence(step: Step) -> None:
    note_release(step)
    # All threads of a block run on one thread of the host.
    step.ir.statement(
        'fence syncscope("singlethread") seq_cst' if step.has("cta") else "fence seq_cst"
    )


@handles(f"cp async ca|cg shared|shared::cta global L2::cache_hint? {_PREFETCH}")
def copy_async(step: Step) -> None:
    """It is done at once, which is one of the things that it may be."""
    ir, addresses, size = step.ir, step.function.addresses, step.operands[2]
    if not isinstance(size, Constant):
        raise Refused("with a size that is not a constant")
    nbytes = int(size.value)
    target = addresses.pointer(step.operands[0], step.instruction, nbytes, C.WRITES)
    ir.store(constant(f"i{8 * nbytes}", 0), target)
    wanted = _bytes_to_copy(step, nbytes)
    with ir.when(ir.compare("ne", wanted, 0)):
        from_global = dataclasses.replace(step.instruction, modifiers=())
        source = addresses.pointer(step.operands[1], from_global, nbytes, C.READS)
        copy_bytes(ir, target, source, ir.resize(wanted, 64))


@handles(
    "cp async commit_group|wait_group|wait_all",
    "prefetch global|local? L1|L2 L2::evict_last|L2::evict_normal?",
    "prefetchu L1",
)
def nothing_to_do(step: Step) -> None:
    """Copies have been done already, and there is no cache to fill."""


def note_release(step: Step) -> None:
    if step.function.plan.is_checked:
        step.function.introduce()
        step.function.context.native("fence", "i64")


def _bytes_to_copy(step: Step, nbytes: int) -> Value:
    extra = step.operands[3 : len(step.operands) - step.has("L2::cache_hint")]
    if not extra:
        return constant("i32", nbytes)
    if isinstance(extra[0], Register) and extra[0].type == "pred":
        return step.ir.select(step.read(extra[0], "pred"), constant("i32", 0), nbytes)
    return step.ir.intrinsic("umin", step.read(extra[0], "u32"), nbytes)


def _pointer(step: Step, position: int, lanes: int, access: int) -> Value:
    if lanes != int(step.pick("v2", "v4")[1:] or 1):
        raise Refused("with a vector of another length")
    nbytes = lanes * bits_of(step.type) // 8
    if step.has(*_ORDERINGS):
        access |= C.IS_ATOMIC
    return step.function.addresses.pointer(
        step.operands[position], step.instruction, nbytes, access
    )


def _ordering(step: Step) -> str:
    return _ORDERINGS.get(step.pick(*_ORDERINGS), "")
