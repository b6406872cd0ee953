"""What a checked build tells the checker of a kernel's own accesses and fences."""

from __future__ import annotations

from collections.abc import Sequence

from ....compiler.nvshmem.device_api import COMPARISONS
from ....compiler.ptx.syntax import Address, Operand, bits_of
from ...contract import UNWRITTEN
from ..layout import C
from ..lowering.builder import Value
from ..lowering.handlers import InstructionContext
from ..lowering.uses import ValueUses

_STRONG = ("volatile", "relaxed", "acquire", "release")
_SKIP_L1 = ("cg", "cv", "L1::no_allocate")
_SCOPE_BITS = {C.SAME_BLOCK: C.IS_BLOCK_SCOPED, C.SAME_PE: C.IS_DEVICE_SCOPED, C.OTHER_PE: 0}


def scope(inst: InstructionContext) -> int:
    """An atomic's is the device's unless it says otherwise. So is a cluster of several blocks'."""
    if inst.has("cta") or (inst.has("cluster") and not inst.function.analysis.has_clusters):
        return int(C.SAME_BLOCK)
    return int(C.OTHER_PE if inst.has("sys", "volatile") else C.SAME_PE)


def access_of(inst: InstructionContext, direction: int) -> int:
    """The `Access` of a load, a store or an atomic."""
    uses, is_atomic = inst.function.uses, inst.name in ("atom", "red")
    if uses is None:
        return direction
    results = uses.results(inst.instruction)
    access = direction | (C.IS_WIDE if bits_of(inst.type) == 64 else 0)
    if inst.instruction in uses.polls:
        access |= C.IS_POLL
    if is_atomic or inst.has(*_STRONG):
        access |= C.IS_ATOMIC | _SCOPE_BITS[scope(inst)]
        access |= C.IS_VOLATILE if inst.has("volatile") else 0
        access |= C.OBSERVES if uses.consulted.intersection(results) else 0
        access |= C.ACQUIRES if inst.has("acquire", "acq_rel") else 0
        access |= C.IS_COMPARED if inst.instruction in uses.compared else 0
    elif direction == C.READS:
        access |= C.IS_READ_ONLY if inst.has("nc") or inst.name == "ldu" else 0
        access |= 0 if inst.has(*_SKIP_L1) else C.USES_L1
    if inst.name == "st" or (inst.has("exch") and not access & C.OBSERVES):
        access |= C.OVERWRITES
    if is_atomic:
        is_sum = inst.has("add", "inc") and inst.type[0] in "us"
        access |= C.ADDS if is_sum else 0
        access |= 0 if inst.has("exch") else C.IS_USED
    elif direction == C.READS and len(inst.parts(0)) == 1:
        access |= _usage(uses, inst.parts(0)[0])
    return int(access)


def _usage(uses: ValueUses, target: Operand) -> int:
    if target in uses.wholly_used:
        return int(C.IS_USED)
    return int(C.IS_PARTLY_USED) if target in uses.used else 0


def note_used_lanes(inst: InstructionContext, values: Sequence[Value], access: int) -> None:
    """A vector's lanes that are only copied, or are padding, may be unwritten. The rest may not."""
    uses, operand, size = inst.function.uses, inst.operands[1], bits_of(inst.type) // 8
    if uses is None or len(values) == 1 or not isinstance(operand, Address):
        return
    for lane, (target, value) in enumerate(zip(inst.parts(0), values, strict=True)):
        if usage := _usage(uses, target):
            pattern = int.from_bytes((UNWRITTEN * 16)[lane * size :][:size], "little")
            with inst.ir.when(
                inst.ir.compare("eq", inst.ir.as_integer(value), pattern), is_rare=True
            ):
                place = Address(operand.base, operand.offset + lane * size)
                inst.function.addresses.pointer(place, inst.instruction, size, access | usage)


class FlagAccess:
    """An access that may read or set a flag, one lane at a time. A plain one tells nothing."""

    def __init__(self, inst: InstructionContext, position: int, access: int) -> None:
        self._inst, self._access, self._size = inst, access, bits_of(inst.type) // 8
        operand = inst.operands[position]
        self._address = None
        if access & C.IS_ATOMIC and isinstance(operand, Address):
            self._address = inst.function.addresses.generic(operand, inst.instruction)

    @property
    def is_told(self) -> bool:
        return self._address is not None

    def before_read(self, pointer: Value, lane: int) -> None:
        if self._access & C.OBSERVES:
            self._tell("observes", pointer, lane)

    def after_write(self, pointer: Value, lane: int, before: Value) -> None:
        self._tell("updated", pointer, lane, before)

    def _tell(self, name: str, pointer: Value, lane: int, *more: Value) -> None:
        if self._address is not None:
            ir, offset = self._inst.ir, lane * self._size
            place = ir.offset(pointer, offset), ir.binary("add", self._address, offset)
            size = min(8, self._size)
            self._inst.function.context.native(name, "i64", *place, size, self._access, *more)


def note_fence(inst: InstructionContext, *effects: str) -> None:
    """The effects are "acquire" and "release"."""
    if inst.function.uses:
        inst.function.publish_position()
        for effect in effects:
            inst.function.context.native(effect, "i64", scope(inst))


def note_comparison(inst: InstructionContext) -> None:
    """After a `setp`: if it ends a spin, the checker learns what the spin waited for."""
    uses = inst.function.uses
    if uses is None or (spin := uses.spin_exits.get(inst.instruction)) is None:
        return
    has_ended = inst.ir.compare("eq", inst.read(0, "pred"), int(spin.predicate_value))
    with inst.ir.when(has_ended):
        condition = bits_of(spin.type) // 8, int(spin.type[0] == "s"), COMPARISONS[spin.comparison]
        operands = inst.read(spin.wanted), inst.read(spin.mask)
        inst.function.context.native("spin_ends", "i64", *condition, *operands)
