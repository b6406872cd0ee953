"""Rewrites the coverage table in docs/device-api.md from the table of the device API."""

import re
from collections import Counter
from pathlib import Path

from nvshmem_lab.compiler.nvshmem.device_api import FAMILIES, SCOPES, Family, calls

PAGE = Path(__file__).parents[1] / "docs" / "device-api.md"
_GENERATED = re.compile(r"(<!-- begin generated.*?-->\n).*(<!-- end generated -->)", re.DOTALL)


def alternatives(words: tuple[str, ...]) -> str:
    return f"{{{','.join(words)}}}" if len(words) > 1 else words[0]


def pattern_of(family: Family) -> str:
    stem = family.pattern.format(t="TYPE_", s="", v=alternatives(family.variants))
    if "thread" not in family.scopes:
        return f"`nvshmemx_{stem}_{alternatives(family.scopes)}`"
    prefix = "nvshmemx" if family.is_extension else "nvshmem"
    return f"`{prefix}_{stem}`"


def types_of(family: Family) -> tuple[str, ...]:
    return tuple(element.name for element in family.elements if element.c_type != "void")


def untyped_of(family: Family) -> str:
    return ", ".join(e.name for e in family.elements if e.c_type == "void" and e.name)


def table() -> str:
    totals = Counter(call.family for call in calls().values())
    sets = dict.fromkeys(filter(None, map(types_of, FAMILIES)))
    letters = {types: chr(ord("A") + index) for index, types in enumerate(sets)}
    lines = ["| call | types | untyped forms | warp and block | names |", "|---|---|---|---|---|"]
    for family in FAMILIES:
        scopes = "yes" if family.scopes == SCOPES else ""
        types = letters.get(types_of(family), "")
        name = pattern_of(family) + (" †" if family.is_recent else "")
        cells = [name, types, untyped_of(family), scopes, str(totals[family])]
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", f"That is {len(calls())} names in all.", "", "| types | `TYPE` is one of |"]
    lines += ["|---|---|", *(f"| {letters[types]} | {', '.join(types)} |" for types in sets)]
    return "\n".join(lines) + "\n"


def refreshed(text: str) -> str:
    page, count = _GENERATED.subn(lambda match: match[1] + table() + match[2], text)
    assert count == 1, f"{PAGE} has lost its markers"
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
