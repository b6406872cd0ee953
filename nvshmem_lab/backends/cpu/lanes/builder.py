"""Writes LLVM IR for values that differ from lane to lane, so that handlers need not know of it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..lowering.builder import Builder, Term, Value, constant, matched
from ..lowering.conventions import ATTRIBUTES

# Half a warp, so that the rows of a block of 16 x 16 threads have a group each.
LANES = 16
# The type of a set of lanes.
MASK = f"i{LANES}"

# LLVM makes a call of libm for each lane out of these.
_LIBM = {"sinf": "sin", "cosf": "cos", "log2f": "log2", "exp2f": "exp2", "tanhf": "tanh"}


def vector_type(element: str, length: int = LANES) -> str:
    return f"<{length} x {element}>"


class Lanes(Value):
    """A value for each lane. `type` is that of one. A plain `Value` is the same in all lanes."""

    __slots__ = ()

    @property
    def whole(self) -> Value:
        """The same as one value, of a vector type."""
        return Value(vector_type(self.type), self.ref)

    def __str__(self) -> str:
        return str(self.whole)


def lane_constants(llvm_type: str, numbers: Iterable[int]) -> Lanes:
    return Lanes(llvm_type, f"<{', '.join(str(constant(llvm_type, n)) for n in numbers)}>")


class Indexed(NamedTuple):
    """A value of 64 bits as `base + scale * indices`, where only the indices, of 32 bits, vary."""

    indices: Lanes
    is_signed: bool
    scale: int = 1
    base: Value = constant("i64", 0)


class LaneBuilder(Builder):
    """A builder whose operations work on all lanes if any operand is `Lanes`.

    It notes which results are `indexed`, since indices are quicker to compare than addresses.
    """

    def __init__(self, declarations: dict[str, str]) -> None:
        super().__init__(declarations)
        self.indexed: dict[Value, Indexed] = {}

    def binary(self, operator: str, left: Term, right: Term) -> Value:
        if not _varies(left, right):
            return super().binary(operator, left, right)
        left, right = matched(left, right)
        result = Lanes(*super().binary(operator, self.spread(left), self.spread(right)))
        self._note_indexed(result, operator, left, right)
        if operator in ("add", "mul"):
            self._note_indexed(result, operator, right, left)
        return result

    def compare(self, condition: str, left: Term, right: Term) -> Value:
        if not _varies(left, right):
            return super().compare(condition, left, right)
        return Lanes(*super().compare(condition, *map(self.spread, matched(left, right))))

    def select(self, condition: Value, if_true: Term, if_false: Term) -> Value:
        if not _varies(condition, if_true, if_false):
            return super().select(condition, if_true, if_false)
        return Lanes(*super().select(condition, *map(self.spread, matched(if_true, if_false))))

    def cast(self, operator: str, value: Value, llvm_type: str) -> Value:
        widens = operator in ("sext", "zext") and (value.type, llvm_type) == ("i32", "i64")
        if widens and value.ref.isdigit() and int(value.ref) < 1 << 31:
            return Value(llvm_type, value.ref)  # it may be a scale
        if not isinstance(value, Lanes):
            return super().cast(operator, value, llvm_type)
        result = Lanes(llvm_type, super().cast(operator, value.whole, vector_type(llvm_type)).ref)
        if widens:
            self.indexed[result] = Indexed(value, operator == "sext")
        return result

    def negate(self, value: Value) -> Value:
        return type(value)(*super().negate(value))

    def call(self, name: str, result: str, *arguments: Value) -> Value:
        if not _varies(*arguments):
            return super().call(name, result, *arguments)
        if name in _LIBM:
            name = self._libm_for_lanes(name)
        else:
            name = re.sub(r"\.([if]\d+)\b", rf".v{LANES}\1", name)
        # An i1 is a flag of the intrinsic, such as ctlz has.
        vectors = (each if each.type == "i1" else self.spread(each).whole for each in arguments)
        return Lanes(result, super().call(name, vector_type(result), *vectors).ref)

    def spread(self, value: Value) -> Lanes:
        if isinstance(value, Lanes):
            return value
        if value.ref[0].isdigit():
            return Lanes(value.type, f"splat ({value})")
        one = vector_type(value.type, 1)
        alone = self.emit(one, f"insertelement {one} poison, {value}, i32 0")
        return Lanes(value.type, self.shuffle(value.type, [0] * LANES, alone).ref)

    def shuffle(self, element: str, picks: Iterable[int], *sources: Value) -> Value:
        """A vector of the elements that are picked from one vector, or from two of one type."""
        numbers = list(picks)
        operands = f"{sources[0]}, {sources[-1]}"
        selector = f"{vector_type('i32', len(numbers))} {lane_constants('i32', numbers).ref}"
        return self.emit(
            vector_type(element, len(numbers)), f"shufflevector {operands}, {selector}"
        )

    def first_lane(self, value: Value) -> Value:
        if not isinstance(value, Lanes):
            return value
        return self.emit(value.type, f"extractelement {value}, i32 0")

    def mask_of(self, condition: Value) -> Value:
        """The set of lanes in which a condition holds."""
        return self.cast("bitcast", self.spread(condition).whole, MASK)

    def is_in(self, mask: Value) -> Lanes:
        """For each lane, whether it is in a set."""
        return Lanes("i1", self.cast("bitcast", mask, vector_type("i1")).ref)

    def load_lanes(self, llvm_type: str, pointer: Value) -> Lanes:
        return Lanes(llvm_type, self.load(vector_type(llvm_type), pointer).ref)

    def store_lanes(self, value: Value, pointer: Value, mask: Value) -> None:
        """Store some lanes, in memory that no other thread of the host uses."""
        with self.unless_stored_whole(self.spread(value), pointer, mask):
            before = self.load_lanes(value.type, pointer)
            self.store(self.select(self.is_in(mask), value, before), pointer)

    @contextlib.contextmanager
    def unless_stored_whole(self, data: Value, pointer: Value, mask: Value) -> Iterator[None]:
        """Store the data if all lanes are in the set. The `with` block is for when some are not.

        On some processors, such as AMD's before Zen 4, a masked store is many times slower.
        """
        whole, partial, done = (self.new_label() for _ in range(3))
        self.branch(self.compare("eq", mask, -1), whole, partial)
        self.begin(whole)
        self.store(data, pointer)
        self.jump(done)
        self.begin(partial)
        yield
        self.jump(done)
        self.begin(done)

    def define(self, name: str, result: str, parameters: Iterable[Value], body: Builder) -> None:
        """Add a function to the module, to keep long or rare code out of line."""
        signature = f'{result} @"{name}"({", ".join(map(str, parameters))})'
        lines = "\n".join(body.lines)
        self._declarations[name] = (
            f"define internal {signature} noinline {ATTRIBUTES} {{\n{lines}\n}}"
        )

    def has_function(self, name: str) -> bool:
        return name in self._declarations

    def new_function(self) -> LaneBuilder:
        body = LaneBuilder(self._declarations)
        body.begin("entry")
        return body

    def _note_indexed(self, result: Lanes, operator: str, varying: Value, other: Value) -> None:
        if (known := self.indexed.get(varying)) is None or isinstance(other, Lanes):
            return
        if operator == "add":
            self.indexed[result] = known._replace(base=self.binary("add", known.base, other))
        elif operator in ("mul", "shl") and other.ref.isdigit() and 0 < int(other.ref) < 64:
            factor = int(other.ref) if operator == "mul" else 1 << int(other.ref)
            base = self.binary(operator, known.base, other)
            self.indexed[result] = known._replace(scale=known.scale * factor, base=base)

    def _libm_for_lanes(self, function: str) -> str:
        name, argument = f"lanes.{function}", Lanes("float", "%argument")
        if not self.has_function(name):
            body = self.new_function()
            body.statement(f"ret {body.intrinsic(_LIBM[function], argument)}")
            self.define(name, argument.whole.type, [argument], body)
        return name


def _varies(*terms: Term) -> bool:
    return any(isinstance(term, Lanes) for term in terms)
