"""Numbers and addresses in PTX, and the commas between operands."""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any

from .syntax import Constant, FloatBits, bits_of

# An operand in brackets: its base, and its offset if it has one.
ADDRESS = re.compile(r"\[\s*([%\w$]+)\s*(?:\+\s*(-?\w+))?\s*\]")
_INTEGER = re.compile(r"\b(0[xX][\da-fA-F]+|0[bB][01]+|\d+)U?\b(?!\.)")
_FLOAT_BITS = re.compile(r"(-?)0(?:[fF]([\da-fA-F]{8})|[dD]([\da-fA-F]{16}))")


def _for_non_negative(operation: Callable[[int, int], int]) -> Callable[[int, int], int]:
    """The operation, refusing negative operands.

    With a negative operand the result depends on types, which we do not keep.
    """

    def checked(left: int, right: int) -> int:
        if left < 0 or right <= 0:
            raise ValueError(left, right)
        return operation(left, right)

    return checked


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _for_non_negative(operator.floordiv),
    ast.Mod: _for_non_negative(operator.mod),
    ast.LShift: lambda value, count: value << (count & 63),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


def split_commas(text: str) -> list[str]:
    """The parts of some text between the commas that are outside of any brackets."""
    if not any(bracket in text for bracket in "{(["):
        return [part.strip() for part in text.split(",")] if text.strip() else []
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[][(){},]", text):
        if mark[0] in "[({":
            depth += 1
        elif mark[0] in "])}":
            depth -= 1
        elif depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()]


@functools.lru_cache(maxsize=4096)
def literal(text: str) -> Constant | FloatBits | None:
    """The value of a number or a constant expression, or None if the text is neither."""
    if match := _FLOAT_BITS.fullmatch(text):
        width = 32 if match[2] else 64
        return FloatBits(int(match[2] or match[3], 16) ^ (bool(match[1]) << (width - 1)), width)
    if re.fullmatch(r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", text):
        return Constant(float(text))
    try:
        python = _INTEGER.sub(_decimal, text.replace("WARP_SZ", "32"))
        return Constant(_evaluate(ast.parse(python, mode="eval").body))
    except (SyntaxError, KeyError, ValueError, RecursionError, MemoryError):  # or nested too deep
        return None


def bits_in(value: Constant | FloatBits, ptx_type: str) -> int:
    """The bit pattern that a literal has as an operand of this type."""
    width = bits_of(ptx_type)
    is_float = ptx_type in ("f32", "f64")
    if isinstance(value, FloatBits):
        if value.width == width or not is_float:
            return value.bits & ((1 << width) - 1)
        raw = value.bits.to_bytes(value.width // 8, "little")
        value = Constant(struct.unpack("<f" if value.width == 32 else "<d", raw)[0])
    if is_float or isinstance(value.value, float):
        return _float_bits(value.value, "<d" if width == 64 else "<f")
    return int(bool(value.value)) if width == 1 else value.value & ((1 << width) - 1)


def _float_bits(value: float, layout: str) -> int:
    try:
        return int.from_bytes(struct.pack(layout, value), "little")
    except (OverflowError, struct.error):
        return _float_bits(math.inf if value > 0 else -math.inf, layout)


def _decimal(match: re.Match[str]) -> str:
    return str(int(match[1], 8 if re.fullmatch(r"0\d+", match[1]) else 0))


def _evaluate(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.UnaryOp):
        return int(_OPERATORS[type(node.op)](_evaluate(node.operand)))
    if isinstance(node, ast.BinOp):
        return int(_OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right)))
    raise ValueError(node)
