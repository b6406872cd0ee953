"""The exact variants of an instruction that a handler accepts.

A form is a name and then slots, as in "add rn|rz? ftz? f32". Each slot lists its choices, and one
that ends in ? may stay empty. Every modifier of an instruction has to fill a slot, so none can be
ignored by accident. As in ptxas, only the order of the types matters.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....compiler.ptx.syntax import is_type


class ModifierSlot(NamedTuple):
    """One position in a form, and the modifiers that can fill it."""

    choices: tuple[str, ...]
    is_optional: bool


class Form(NamedTuple):
    """A pattern of opcodes: their names, and a slot for each modifier."""

    names: tuple[str, ...]
    slots: tuple[ModifierSlot, ...]

    @classmethod
    def parse(cls, text: str) -> Form:
        names, *slots = text.split()
        return cls(
            tuple(names.split("|")),
            tuple(
                ModifierSlot(tuple(slot.rstrip("?").split("|")), slot.endswith("?"))
                for slot in slots
            ),
        )

    def accepts(self, modifiers: Sequence[str]) -> bool:
        types = [modifier for modifier in modifiers if is_type(modifier)]
        others = [modifier for modifier in modifiers if not is_type(modifier)]
        for slot in self.slots:
            candidates = types if is_type(slot.choices[0]) else others
            eligible = candidates[:1] if candidates is types else candidates
            if chosen := next((each for each in eligible if each in slot.choices), None):
                candidates.remove(chosen)
            elif not slot.is_optional:
                return False
        return not types and not others

    def opcodes(self) -> Iterator[str]:
        """Every variant, as in "add.rn.f32"."""
        choices = [(*slot.choices, "") if slot.is_optional else slot.choices for slot in self.slots]
        return (".".join(filter(None, parts)) for parts in itertools.product(self.names, *choices))
