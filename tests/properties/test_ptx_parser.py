import struct

from hypothesis import example, given
from hypothesis import strategies as st

from nvshmem_lab.compiler.ptx.declarations import variables
from nvshmem_lab.compiler.ptx.literals import bits_in, literal, split_commas
from nvshmem_lab.compiler.ptx.parser import parse
from nvshmem_lab.compiler.ptx.syntax import Address, Constant, OperandGroup, Register, Symbol

words = st.integers(0, 2**64 - 1)
spellings = st.sampled_from(["{}", "{}U", "{:#x}", "0X{:X}U", "0{:o}", "{:#b}"])


@given(words, spellings, st.booleans(), st.sampled_from([8, 16, 32, 64]))
def test_an_integer_in_any_base_gives_its_low_bits(value, spelling, is_negative, width):
    found = literal("-" * is_negative + spelling.format(value))
    assert bits_in(found, f"b{width}") == (-value if is_negative else value) % 2**width


@given(st.floats(allow_nan=False), st.booleans())
def test_a_float_is_rounded_to_its_operands_type(value, in_hex):
    exact = struct.pack(">d", value)
    found = literal(f"0d{exact.hex()}" if in_hex or "inf" in repr(value) else repr(value))
    try:
        single = struct.pack(">f", value)
    except OverflowError:
        single = struct.pack(">f", float("inf") if value > 0 else -float("inf"))
    assert bits_in(found, "f64") == int.from_bytes(exact)
    assert bits_in(found, "f32") == int.from_bytes(single)


@given(st.integers(-99, 99), st.integers(1, 9), st.integers(0, 9))
def test_constant_expressions_follow_c(a, b, c):
    assert literal(f"({a} + {b}) * {c} - ~{b}") == Constant((a + b) * c + b + 1)
    assert literal(f"{b} << {c} | {c} & WARP_SZ") == Constant(b << c)
    assert literal(f"{a} / {b}") in ([Constant(a // b)] if a >= 0 else [None])
    assert literal(f"{abs(a)} % {c}") == (Constant(abs(a) % c) if c else None)


nested = st.recursive(
    st.sampled_from(["a", "%r1", "1 + 2"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{{{}}}", "({})", "[{}]"]), st.lists(inner).map(", ".join)
    ),
    max_leaves=5,
)


@given(st.lists(nested, max_size=4))
def test_only_the_outermost_commas_split(parts):
    assert split_commas(" , ".join(parts)) == parts


@given(st.sampled_from("bhiq"), st.lists(st.integers(-128, 127), min_size=1), st.integers(0, 3))
def test_an_initial_value_is_laid_out_as_in_c(code, items, spare):
    size, length = struct.calcsize(code), len(items) + spare
    text = f".global .align 16 .s{8 * size} x[{length}] = {{{', '.join(map(str, items))}}}"
    (variable,) = variables(text)
    assert (variable.name, variable.size, variable.alignment) == ("x", size * length, 16)
    assert variable.data == struct.pack(code * len(items), *items)


registers = st.integers(0, 11).map(lambda n: (f"%r{n}", Register(f"%r{n}", "b32")))
operands = st.one_of(
    registers,
    st.integers(-99, 99).map(lambda n: (str(n), Constant(n))),
    st.sampled_from(["%tid.x", "%r12", "$L__BB0_1", "_"]).map(lambda name: (name, Symbol(name))),
    st.builds(lambda r, n: (f"[{r[0]}+{n}]", Address(r[1], n)), registers, st.integers(-99, 99)),
    st.lists(registers, min_size=1, max_size=4).map(
        lambda rs: (f"{{{', '.join(r[0] for r in rs)}}}", OperandGroup(tuple(r[1] for r in rs)))
    ),
)
opcodes = st.sampled_from(["add.s32", "ld.global.L1::no_allocate.v2.b32", "ret", "mov.b64"])
gaps = st.sampled_from([" ", "\t", "\n\t", " /* ; } */ ", ' // "; {\n'])


@given(st.lists(st.tuples(st.booleans(), opcodes, st.lists(operands, max_size=4))), gaps)
def test_instructions_come_back_however_they_are_spaced(written, gap):
    body = "".join(
        f"{gap}{f'@!%p{gap}' * is_guarded}{opcode}{gap}{f',{gap}'.join(o[0] for o in listed)};"
        for is_guarded, opcode, listed in written
    )
    module = parse(f".entry k(){gap}{{ .reg .b32 %r<12>; .reg .pred %p;{body}{gap}}}")
    assert [
        (bool(each.guard), each.opcode, list(each.operands))
        for each in module.functions["k"].instructions
    ] == [(guard, opcode, [o[1] for o in listed]) for guard, opcode, listed in written]


_TOKENS = """.reg .global .param .local .align .b32 .b0 .f32 .f16 .pred .v2 .func .loc .maxntid
.branchtargets .ptr %r1 %r<2> x x: bra call mov.b32 @ ! = , ; ( ) [ ] + - * / % >> << | 0 1 09 1.5
1e99 0f7F800000 0x generic( 0xzz( " \\ \0 \u0663""".split()
soup = st.lists(st.sampled_from(_TOKENS), max_size=8).map(" ".join)
openings = st.sampled_from(
    ["", "mov.b32 %r1,", "ld.b32 %r1, [x+", ".global .f32 x =", ".global .f16 x =", ".func f("]
)


@given(openings, soup, st.sampled_from(["", "]", ")"]))
@example("mov.b32 %r1,", "-" * 20_000 + "1", "")
@example("ld.b32 %r1, [x+", "1e999", "]")
@example(".global .b32", ".align", "")
@example(".global .b8 x =", "1.5", "")
@example(".func f(", ".reg .b32 x", ")")
def test_nonsense_in_one_kernel_spares_the_next(opening, middle, ending):
    """Inline PTX reaches the parser unchecked."""
    module = parse(f".entry bad() {{\n{opening} {middle}{ending}\n;\n}}\n.entry good() {{ ret; }}")
    assert [each.opcode for each in module.functions["good"].instructions] == ["ret"]
