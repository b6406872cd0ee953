"""Comparison and selection."""

from __future__ import annotations

from .....compiler.ptx.syntax import bits_of
from ...lowering.builder import Value, constant
from ...lowering.handlers import InstructionContext, handles
from ..checks import note_comparison
from .formats import FORMATS
from .modifiers import flush, read_lanes
from .words import INTEGERS, SIGNED, UNSIGNED, UNTYPED, invert, is_signed, join, lane_type

_EQUALITY = {"eq": "eq", "ne": "ne"}
_ORDER = ("lt", "le", "gt", "ge")
_SIGNED = _EQUALITY | {name: f"s{name}" for name in _ORDER}
_UNSIGNED = _EQUALITY | {name: f"u{name}" for name in _ORDER}
_UNSIGNED |= {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_FLOAT = {name: f"o{name}" for name in _SIGNED} | {f"{name}u": f"u{name}" for name in _SIGNED}
_FLOAT |= {"num": "ord", "nan": "uno"}

_ON_BITS, _ON_SIGNED, _ON_UNSIGNED, _ON_FLOATS = (
    "|".join(conditions) + " and|or|xor?" for conditions in (_EQUALITY, _SIGNED, _UNSIGNED, _FLOAT)
)
_ANY = f"{UNTYPED}|{INTEGERS}|f32|f64"


def _compare(inst: InstructionContext) -> list[Value]:
    """One outcome for each lane."""
    ir = inst.ir
    if lane_type(inst.type) not in FORMATS:
        conditions = _SIGNED if is_signed(inst.type) else _UNSIGNED
        return [ir.compare(conditions[inst.pick(*conditions)], inst.read(1), inst.read(2))]
    pairs = zip(read_lanes(inst, 1), read_lanes(inst, 2), strict=True)
    return [
        ir.compare(_FLOAT[inst.pick(*_FLOAT)], flush(inst, a), flush(inst, b)) for a, b in pairs
    ]


def _combine(inst: InstructionContext, outcomes: list[Value]) -> list[Value]:
    if operator := inst.pick("and", "or", "xor"):
        return [inst.ir.binary(operator, outcome, inst.read(3, "pred")) for outcome in outcomes]
    return outcomes


@handles(
    f"setp {_ON_BITS} {UNTYPED}",
    f"setp {_ON_SIGNED} {SIGNED}",
    f"setp {_ON_UNSIGNED} {UNSIGNED}",
    f"setp {_ON_FLOATS} ftz? f32|f16|f16x2",
    f"setp {_ON_FLOATS} f64|bf16|bf16x2",
)
def set_predicate(inst: InstructionContext) -> None:
    """The second of a pair gets the upper lane's outcome, or else the opposite of the first's."""
    outcomes, targets = _compare(inst), inst.parts(0)
    if len(targets) > len(outcomes):
        outcomes.append(invert(inst.ir, outcomes[0]))
    for target, outcome in zip(targets, _combine(inst, outcomes), strict=False):
        inst.write(outcome, target)
    note_comparison(inst)


@handles(
    f"set {_ON_BITS} u32|s32|f32|f16|bf16 {UNTYPED}",
    f"set {_ON_SIGNED} u32|s32|f32|f16|bf16 {SIGNED}",
    f"set {_ON_UNSIGNED} u32|s32|f32|f16|bf16 {UNSIGNED}",
    f"set {_ON_FLOATS} ftz? u32|s32|f32|f16 f32",
    f"set {_ON_FLOATS} u32|s32|f32|f16|bf16 f64",
    f"set {_ON_FLOATS} ftz? u16|s16|u32|s32|f16 f16",
    f"set {_ON_FLOATS} ftz? u32|s32|f16x2 f16x2",
    f"set {_ON_FLOATS} bf16 f16|f32",
    f"set {_ON_FLOATS} u16|s16|u32|s32|bf16 bf16",
    f"set {_ON_FLOATS} u32|s32|bf16x2 bf16x2",
)
def set_value(inst: InstructionContext) -> None:
    """True is 1.0 in a floating-point type, and all ones in an integer."""
    ir, outcomes = inst.ir, _combine(inst, _compare(inst))
    layout = FORMATS.get(lane_type(inst.types[0]))
    bits = bits_of(inst.types[0]) // len(outcomes)
    true = constant(f"i{bits}", layout.bias << layout.fraction_bits if layout else -1)
    inst.write(join(ir, [ir.select(outcome, true, 0) for outcome in outcomes]))


@handles(f"selp {_ANY}")
def select(inst: InstructionContext) -> None:
    inst.write(inst.ir.select(inst.read(3, "pred"), inst.read(1), inst.read(2)))


@handles(f"slct {_ANY} s32", f"slct ftz? {_ANY} f32")
def select_by_sign(inst: InstructionContext) -> None:
    ir, (a, b) = inst.ir, (inst.read(n, inst.types[0]) for n in (1, 2))
    takes_a = ir.compare("sge" if inst.type == "s32" else "oge", flush(inst, inst.read(3)), 0)
    inst.write(ir.select(takes_a, a, b))
