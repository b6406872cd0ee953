"""cvt, between any two types."""

from __future__ import annotations

from collections.abc import Iterator

from .....compiler.ptx.syntax import bits_of
from ...lowering.builder import Builder, Value
from ...lowering.handlers import InstructionContext, handles
from .formats import FORMATS, encode
from .modifiers import flush, flush_rounded, limit, read_lanes
from .rounding import MODES, ROUNDINGS, Exact, exact_sum, widen
from .words import INTEGERS, clamp, is_signed, join, lane_type, range_of

_INTEGER_TYPES = ("s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64")
_ALL_INTEGERS = "|".join(_INTEGER_TYPES)
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_WHOLE = "|".join(_TO_WHOLE)
_NATIVE = {"f32": "float", "f64": "double"}


def _saturating_forms() -> Iterator[str]:
    """.sat is allowed only where some value does not fit."""
    for target in _INTEGER_TYPES:
        lowest, highest = range_of(target)
        for source in _INTEGER_TYPES:
            if not all(lowest <= bound <= highest for bound in range_of(source)):
                yield f"cvt sat {target} {source}"


@handles(f"cvt {_ALL_INTEGERS} {_ALL_INTEGERS}", *_saturating_forms())
def integer_to_integer(inst: InstructionContext) -> None:
    ir, value, (target, source) = inst.ir, inst.read(1), inst.types
    if inst.has("sat"):
        value = clamp(
            ir, ir.resize(value, 2 * max(value.bits, bits_of(target)), is_signed(source)), target
        )
    inst.write(ir.resize(value, bits_of(target), is_signed(source)), signed=is_signed(target))


@handles("cvt pack sat u16|s16 s32", "cvt pack sat u2|s2|u4|s4|u8|s8 s32 b32")
def pack_integers(inst: InstructionContext) -> None:
    """The third source, if there is one, fills the bits that are left."""
    ir, target, bits = inst.ir, inst.types[0], bits_of(inst.types[0])
    lanes = [ir.resize(clamp(ir, inst.read(n, "s32"), target), bits) for n in (2, 1)]
    packed = ir.resize(join(ir, lanes), 32)
    if bits < 16:
        packed = ir.binary("or", packed, ir.binary("shl", inst.read(3), 2 * bits))
    inst.write(packed)


@handles(
    f"cvt {ROUNDINGS} ftz? sat? f32 {_ALL_INTEGERS}",
    f"cvt {ROUNDINGS} sat? f16|f64 {_ALL_INTEGERS}",
    f"cvt {ROUNDINGS} bf16 {INTEGERS}",
)
def integer_to_float(inst: InstructionContext) -> None:
    ir, value, (target, source) = inst.ir, inst.read(1), inst.types
    if target in _NATIVE and inst.has("rn"):
        inst.write(limit(inst, ir.cast(f"{source[0]}itofp", value, _NATIVE[target])))
    elif value.bits < 64:
        inst.write(_round(inst, ir.cast(f"{source[0]}itofp", value, "double")))
    elif target == "f64":
        nearest = _exact_integer(ir, value, source).nearest(ir, "double")
        inst.write(limit(inst, nearest.rounded(ir, inst.pick(*MODES))))
    else:
        inst.write(_round(inst, _exact_integer(ir, value, source).sticky(ir)))


def _exact_integer(ir: Builder, value: Value, ptx_type: str) -> Exact:
    halves = (ir.binary("and", value, mask) for mask in (-1 << 32, 0xFFFF_FFFF))
    return exact_sum(ir, *(ir.cast(f"{ptx_type[0]}itofp", half, "double") for half in halves))


@handles(
    f"cvt {_WHOLE} ftz? sat? {_ALL_INTEGERS} f32",
    f"cvt {_WHOLE} sat? {_ALL_INTEGERS} f16|f64",
    f"cvt {_WHOLE} {INTEGERS} bf16",
)
def float_to_integer(inst: InstructionContext) -> None:
    """It saturates with or without .sat. NaN becomes 0, or the top bit if a type has 64 bits."""
    ir, (value,), target = inst.ir, _read(inst, 1), inst.types[0]
    bits = bits_of(target)
    whole = value if inst.has("rzi") else _whole(inst, value)
    result = ir.call(f"llvm.fpto{target[0]}i.sat.i{bits}.f{value.bits}", f"i{bits}", whole)
    if 64 in (bits, value.bits):
        result = ir.select(ir.compare("uno", value, value), 1 << (bits - 1), result)
    inst.write(result, signed=is_signed(target))


@handles(
    f"cvt {_WHOLE}? ftz? sat? f32 f32",
    f"cvt {_WHOLE}? sat? f64 f64",
    f"cvt {_WHOLE}? sat? f16 f16",
    f"cvt {_WHOLE}? bf16 bf16",
    "cvt ftz? sat? f32 f16",
    "cvt ftz? sat? f64 f32",
    "cvt sat? f64 f16",
    f"cvt {ROUNDINGS}? ftz? f32 bf16",
    f"cvt {ROUNDINGS}? f64 bf16",
    f"cvt {ROUNDINGS} ftz? sat? f32 f64",
    f"cvt {ROUNDINGS} ftz? sat? f16 f32",
    f"cvt {ROUNDINGS} sat? f16 f64",
    f"cvt {ROUNDINGS} ftz? bf16 f32",
    f"cvt {ROUNDINGS} bf16 f64",
    f"cvt {ROUNDINGS}? bf16 f16",
    f"cvt {ROUNDINGS}? f16 bf16",
    "cvt rn|rz relu satfinite? f16|bf16 f32",
    "cvt rn|rz satfinite f16|bf16 f32",
)
def float_to_float(inst: InstructionContext) -> None:
    inst.write(_round(inst, _whole(inst, *_read(inst, 1))))


@handles(
    "cvt rn|rz relu? satfinite? f16x2|bf16x2 f32",
    "cvt rn satfinite relu? e4m3x2|e5m2x2 f32|f16x2",
    "cvt rn relu? f16x2 e4m3x2|e5m2x2",
)
def float_to_pair(inst: InstructionContext) -> None:
    """Of two sources, the first goes to the upper lane."""
    lanes = [lane for n in range(len(inst.operands) - 1, 0, -1) for lane in _read(inst, n)]
    inst.write(join(inst.ir, [_round(inst, lane) for lane in lanes]))


@handles("cvt rna satfinite? tf32 f32", "cvt rn|rz relu? tf32 f32")
def float_to_tensor_float(inst: InstructionContext) -> None:
    ir, value, unused = inst.ir, inst.read(1), 32 - FORMATS["tf32"].bits
    if inst.has("rna"):  # the GPU cuts a NaN short, which can leave an infinity
        cut = ir.cast("bitcast", ir.binary("and", ir.as_integer(value), -1 << unused), "float")
        value = ir.select(ir.compare("uno", value, value), cut, value)
    inst.write(ir.binary("shl", ir.resize(_round(inst, value), 32), unused))


def _read(inst: InstructionContext, position: int) -> list[Value]:
    """.ftz concerns only f32 values, and the GPU spares those on their way to f16."""
    lanes = read_lanes(inst, position)
    return [flush(inst, lanes[0])] if inst.type == "f32" and inst.types[0] != "f16" else lanes


def _whole(inst: InstructionContext, value: Value) -> Value:
    mode = inst.pick(*_TO_WHOLE)
    return inst.ir.intrinsic(_TO_WHOLE[mode], value) if mode else value


def _round(inst: InstructionContext, value: Value) -> Value:
    """A float or a double in the destination's type."""
    ir, target, mode = inst.ir, lane_type(inst.types[0]), inst.pick(*MODES, "rna") or "rn"
    value = limit(inst, value)
    if target == "f64":
        return widen(ir, value)
    if target != "f32":
        return encode(ir, value, FORMATS[target], mode, inst.has("satfinite"))
    return flush_rounded(inst, FORMATS["f32"], lambda x: _narrow(ir, x, mode), value)


def _narrow(ir: Builder, value: Value, mode: str) -> Value:
    return value if value.type == "float" else Exact(value).nearest(ir, "float").rounded(ir, mode)
