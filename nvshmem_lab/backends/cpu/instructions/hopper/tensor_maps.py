"""Instructions that build a tensor map on the device, as Triton's descriptors do."""

from __future__ import annotations

from .....compiler.ptx.syntax import Constant
from ...formats import number_format
from ...layout import C, offset_of
from ...lowering.addresses import is_shared
from ...lowering.builder import Value
from ...lowering.failures import CannotLower
from ...lowering.handlers import InstructionContext, handles
from .. import checks
from ..memory import SCOPES
from ..threads import meet_warp
from .entries import address, call

_FIELDS = {
    "global_address": "address",
    "rank": "rank",
    "box_dim": "box",
    "global_dim": "sizes",
    "global_stride": "strides",
    "element_stride": "steps",
    "elemtype": "format",
    "swizzle_mode": "swizzle",
    "fill_mode": "fills_with_nan",
}
# By their numbers in PTX. The others round or flush what they copy.
_TYPES = {
    0: "u8",
    1: "u16",
    2: "u32",
    3: "s32",
    4: "u64",
    5: "s64",
    6: "f16",
    7: "f32",
    9: "f64",
    10: "bf16",
}
_SETTINGS = {
    "elemtype": {number: number_format(name) for number, name in _TYPES.items()},
    "swizzle_mode": {0: 0, 1: 32, 2: 64, 3: 128},
    "fill_mode": {0: 0, 1: 1},
    "interleave_layout": {0: 0},
}


@handles(
    f"tensormap replace tile {'|'.join(_FIELDS | _SETTINGS)} global|shared::cta? b1024 b32|b64"
)
def replace(inst: InstructionContext) -> None:
    ir, name = inst.ir, inst.pick(*_FIELDS, *_SETTINGS)
    value = _new_value(inst, name)
    if name not in _FIELDS:
        return
    size = 8 if inst.type == "b64" else 4
    start = address(inst, inst.operands[0], is_shared(inst.instruction))
    place = ir.binary("add", start, offset_of(f"TensorMap.{_FIELDS[name]}"))
    if len(inst.operands) == 3:
        place = ir.binary("add", place, ir.binary("mul", inst.read(1, "u64"), size))
    call(inst, "set_field", place, size, value)


@handles(
    f"tensormap cp_fenceproxy global shared::cta tensormap::generic release {SCOPES} sync aligned"
)
def publish(inst: InstructionContext) -> None:
    meet_warp(inst, C.WARP_SYNC)
    ends = address(inst, inst.operands[0], False), address(inst, inst.operands[1], True)
    call(inst, "copy_tensor_map", *ends)
    meet_warp(inst, C.WARP_SYNC)
    checks.note_fence(inst, "release")


def _new_value(inst: InstructionContext, name: str) -> Value | int:
    given = inst.operands[-1]
    if name == "rank":  # it counts from 0
        return inst.ir.binary("add", inst.read(given), 1)
    if name not in _SETTINGS:
        return inst.read(given)
    if not isinstance(given, Constant) or given.value not in _SETTINGS[name]:
        raise CannotLower("with this value")
    return _SETTINGS[name][int(given.value)]
