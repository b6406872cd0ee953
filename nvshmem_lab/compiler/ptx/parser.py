"""PTX text to a PtxModule.

It never rejects an instruction. What it cannot make sense of is kept as an unknown symbol, so that
lowering refuses just the kernels that reach it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Callable

from ...support.places import Place
from .declarations import NAME, SPACES, split_declaration, variables
from .literals import literal, split_commas
from .locator import Locator
from .scanner import Statement, function_header, instruction_text, statements, without_comments
from .syntax import (
    Address,
    Constant,
    Function,
    Instruction,
    Label,
    Negated,
    Operand,
    OperandGroup,
    PtxModule,
    PtxVariable,
    Register,
    Symbol,
    is_type,
)

__all__ = ["parse", "without_comments"]

_BASE_AND_OFFSET = re.compile(rf"({NAME}(?:\.[xyzw])?)\s*(?:\[(\d+)\]|([-+].*))?", re.DOTALL)


def parse(ptx: str, is_users_file: Callable[[str], bool] = lambda name: True) -> PtxModule:
    return _Parser(ptx, is_users_file).module()


@dataclasses.dataclass
class _Scope:
    """The names that one pair of braces declares."""

    suffix: str
    names: dict[str, Register | Symbol] = dataclasses.field(default_factory=dict)
    ranges: dict[str, tuple[int, str]] = dataclasses.field(default_factory=dict)
    labels: set[str] = dataclasses.field(default_factory=set)
    branches: list[Instruction] = dataclasses.field(default_factory=list)

    def find(self, name: str) -> Register | Symbol | None:
        if name not in self.names:
            stem = name.rstrip("0123456789")
            count, ptx_type = self.ranges.get(stem, (0, ""))
            if stem == name or int(name[len(stem) :]) >= count:
                return None
            self.names[name] = Register(name + self.suffix, ptx_type)
        return self.names[name]


class _Parser:
    """The state of one pass over a module's statements."""

    def __init__(self, ptx: str, is_users_file: Callable[[str], bool]) -> None:
        self._text = without_comments(ptx)
        self._locator = Locator(ptx, is_users_file)
        self._module = PtxModule()
        self._function = Function("", False, [], [])
        self._body: list[Instruction | Label] = []
        self._scopes: list[_Scope] = []
        self._scope_numbers = itertools.count(1)

    def module(self) -> PtxModule:
        for statement in statements(self._text):
            match statement.kind:
                case "instruction":
                    self._on_instruction(statement)
                case "loc":
                    self._locator.move_to(statement.text)
                case "declaration":
                    self._on_declaration(statement.text)
                case "label":
                    self._on_label(statement.text)
                case "open":
                    self._on_open()
                case "close":
                    self._on_close()
                case "function":
                    self._on_function(statement)
        return self._module

    def _on_function(self, statement: Statement) -> None:
        if not (header := function_header(statement)):
            return
        name = header.name
        function = Function(name, header.is_kernel, [], [])
        # Each becomes an instruction that no backend knows, so the function is refused by name.
        unsupported = []
        declared = header.parameters.items if header.parameters else []
        try:
            function.results, function.parameters = (
                _parameters(header.results),
                _parameters(declared),
            )
        except ValueError:
            unsupported.append("parameters outside of .param")
        if bounds := header.dimensions("maxntid", "reqntid"):
            function.max_threads = math.prod(bounds)
        x, y, z, *_ = *header.dimensions("reqnctapercluster"), 1, 1, 1
        function.cluster = x, y, z
        if statement.text.endswith(";"):
            self._module.functions.setdefault(name, function)
            return
        self._module.functions[name] = self._function = function
        function.body = self._body = []
        self._scopes, self._locator.place = [_Scope("")], ("", 0)
        self._body += [Instruction(feature, (), ()) for feature in unsupported]

    def _on_open(self) -> None:
        self._scopes.append(_Scope(f"#{next(self._scope_numbers)}"))

    def _on_close(self) -> None:
        if not self._scopes:
            return
        scope = self._scopes.pop()
        for branch in scope.branches:  # only now are all of the scope's labels known
            target = branch.operands[0]
            if isinstance(target, Symbol) and target.name in scope.labels:
                branch.operands = (Symbol(target.name + scope.suffix),)
            elif self._scopes:
                self._scopes[-1].branches.append(branch)

    def _on_label(self, name: str) -> None:
        if self._scopes:
            self._scopes[-1].labels.add(name)
            self._body.append(Label(name + self._scopes[-1].suffix))

    def _on_declaration(self, text: str) -> None:
        directives, declared = split_declaration(text)
        if "reg" in directives and self._scopes:
            self._declare_registers(directives, declared)
        elif "branchtargets" in directives and self._body and isinstance(self._body[-1], Label):
            self._function.label_lists[self._body[-1].name] = declared
        elif "callprototype" not in directives and any(space in directives for space in SPACES):
            with contextlib.suppress(ValueError):
                self._declare_variables(variables(text))

    def _declare_registers(self, directives: list[str], declared: list[str]) -> None:
        scope, ptx_type = self._scopes[-1], directives[-1]
        if len(directives) != 2 or not is_type(ptx_type):  # a vector register
            return
        for text in declared:
            if numbered := re.fullmatch(r"(.+?)\s*<(\d+)>", text):
                scope.ranges[numbered[1]] = int(numbered[2]), ptx_type
            else:
                scope.names[text] = Register(text + scope.suffix, ptx_type)

    def _declare_variables(self, found: list[PtxVariable]) -> None:
        for variable in found:
            if self._scopes:
                scope = self._scopes[-1]
                scope.names[variable.name] = Symbol(variable.name + scope.suffix)
                variable.name += scope.suffix
            is_private = self._scopes and variable.space in ("local", "param")
            (self._function if is_private else self._module).variables[variable.name] = variable

    def _on_instruction(self, statement: Statement) -> None:
        if not self._scopes:
            return
        parts = instruction_text(statement)
        name, *modifiers = parts.opcode.split(".")
        operands = tuple(
            self._operand(each, name == "call") for each in split_commas(parts.operands)
        )
        guard = self._operand(parts.guard) if parts.guard else None
        if guard is not None and not isinstance(guard, Register | Negated):
            name, guard = f"@{parts.guard} {name}", None
        place = Place(*self._locator.place) if self._locator.place[1] else None
        instruction = Instruction(name, tuple(modifiers), operands, guard, place)
        self._body.append(instruction)
        if name == "bra" and operands:
            self._scopes[-1].branches.append(instruction)

    def _operand(self, text: str, in_call: bool = False) -> Operand:
        if text[:1] == "{" or (in_call and text[:1] == "("):
            return OperandGroup(tuple(map(self._operand, split_commas(text[1:-1]))))
        if text[:1] == "[" and "," in text:  # a tensor map or a texture, and coordinates
            first, *others = split_commas(text[1:-1])
            return OperandGroup((self._operand(f"[{first}]"), *map(self._operand, others)))
        if text[:1] == "[":
            inner = self._operand(text[1:-1].strip())
            if isinstance(inner, Symbol):
                return Address(Symbol(inner.name), inner.offset)
            return Address(inner) if isinstance(inner, Register | Constant) else inner
        if text[:1] == "!" and isinstance(inner := self._operand(text[1:].strip()), Register):
            return Negated(inner)
        if not text.startswith("WARP_SZ") and (named := _BASE_AND_OFFSET.fullmatch(text)):
            return self._named(text, named[1], named[2] or named[3])
        if (value := literal(text)) is not None:
            return value
        if "|" in text:
            return OperandGroup(tuple(self._operand(part.strip()) for part in text.split("|")))
        return Symbol(text)

    def _named(self, text: str, name: str, offset: str | None) -> Operand:
        found = next(
            filter(None, (scope.find(name) for scope in reversed(self._scopes))), Symbol(name)
        )
        if not offset:
            return found
        distance = literal(offset)
        if not isinstance(distance, Constant) or isinstance(distance.value, float):
            return Symbol(text)
        if text.endswith("]") and distance.value:
            return Symbol(text)
        if isinstance(found, Register):
            return Address(found, distance.value)
        return Symbol(found.name, distance.value)


def _parameters(declarations: list[str]) -> list[PtxVariable]:
    return [variable for part in declarations for variable in variables(part)]
