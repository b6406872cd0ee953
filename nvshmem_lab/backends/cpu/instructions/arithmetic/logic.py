"""Logic, shifts and byte permutations."""

from __future__ import annotations

from .....compiler.ptx.syntax import Constant
from ...lowering.builder import Builder, Value, constant
from ...lowering.failures import CannotLower
from ...lowering.handlers import InstructionContext, handles
from .bit_fields import bit_count
from .words import INTEGERS, UNTYPED, invert, is_signed, join, shift, split

# Each mode of prmt chooses among four ordinary selectors. The first is on the right.
_SELECTORS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


@handles(f"and|or|xor pred|{UNTYPED}")
def bitwise(inst: InstructionContext) -> None:
    inst.write(inst.ir.binary(inst.name, *inst.sources()))


@handles(f"not pred|{UNTYPED}")
def complement(inst: InstructionContext) -> None:
    inst.write(invert(inst.ir, inst.read(1)))


@handles(f"cnot {UNTYPED}")
def is_zero(inst: InstructionContext) -> None:
    a = inst.read(1)
    inst.write(inst.ir.resize(inst.ir.compare("eq", a, 0), a.bits))


@handles("lop3 and|or? b32")
def truth_table(inst: InstructionContext) -> None:
    ir, table = inst.ir, inst.operands[4]
    if not isinstance(table, Constant):
        raise CannotLower("its truth table is not a number")
    result = _look_up(ir, int(table.value) & 0xFF, [inst.read(n) for n in (1, 2, 3)])
    if operator := inst.pick("and", "or"):
        flag = ir.binary(operator, ir.compare("ne", result, 0), inst.read(5, "pred"))
        inst.write(flag, inst.parts(0)[1])
    inst.write(result, inst.parts(0)[0])


def _look_up(ir: Builder, table: int, inputs: list[Value]) -> Value:
    """The first input chooses between the halves of the table."""
    if not inputs:
        return constant("i32", -table)
    first, *rest = inputs
    if_set, if_clear = (_look_up(ir, half, rest) for half in divmod(table, 1 << (1 << len(rest))))
    if if_set == if_clear:
        return if_set
    return ir.binary("xor", if_clear, ir.binary("and", first, ir.binary("xor", if_set, if_clear)))


@handles(f"shl {UNTYPED}", f"shr {UNTYPED}|{INTEGERS}")
def plain_shift(inst: InstructionContext) -> None:
    ir, a, count = inst.ir, inst.read(1), inst.operands[2]
    operator = "shl" if inst.name == "shl" else "ashr" if is_signed(inst.type) else "lshr"
    if isinstance(count, Constant) and 0 <= count.value < a.bits:
        inst.write(ir.binary(operator, a, count.value))
    else:
        inst.write(shift(ir, operator, a, inst.read(count, "u32")))


@handles("shf l|r clamp|wrap b32")
def funnel_shift(inst: InstructionContext) -> None:
    ir, is_left = inst.ir, inst.has("l")
    both, count = join(ir, [inst.read(1), inst.read(2)]), ir.resize(bit_count(inst, 3), 64)
    inst.write(split(ir, ir.binary("shl" if is_left else "lshr", both, count), 32)[is_left])


@handles(f"prmt b32 {'|'.join(_SELECTORS)}?")
def permute(inst: InstructionContext) -> None:
    ir, (a, b, selector) = inst.ir, inst.sources()
    if mode := inst.pick(*_SELECTORS):
        start = ir.resize(ir.binary("shl", ir.binary("and", selector, 3), 4), 64)
        selector = ir.binary("lshr", constant("i64", _SELECTORS[mode]), start)
    both, nibbles = join(ir, [a, b]), split(ir, ir.resize(selector, 16), 4)
    inst.write(join(ir, [_select_byte(ir, both, nibble) for nibble in nibbles]))


def _select_byte(ir: Builder, both: Value, nibble: Value) -> Value:
    """The nibble's top bit asks for the byte's sign in place of the byte."""
    start = ir.binary("shl", ir.resize(ir.binary("and", nibble, 7), 64), 3)
    byte = ir.resize(ir.binary("lshr", both, start), 8)
    return ir.select(ir.compare("slt", nibble, 0), ir.binary("ashr", byte, 7), byte)
