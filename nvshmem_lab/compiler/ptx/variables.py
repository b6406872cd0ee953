"""A source's own `__device__` and `__constant__` variables, as each build spells them.

All builds of a source share one set. On a GPU each build is a module with copies of its own, so
every build but the first reaches the `__device__` ones through their addresses.
"""

from __future__ import annotations

import io
import re
from typing import NamedTuple

from . import ptx_text
from .demangle import demangle

# Holds the address of each `__device__` variable, in a build that does not use its own copies.
ADDRESS_TABLE = "nvlab_variable_addresses"

_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_LIBRARY_SYMBOL = re.compile(
    r"\$|__(const|cuda|nv_|unnamed)|constinit|nvlab_|nvshmem|_ZT[VIST]|_ZGV"
    r"|_ZZ?N\w*?(4cuda3std|3cub|6thrust|18cooperative_groups|11nvlab_probe|5nvlab)"
)
_LIBRARY_NAME = re.compile(r"(cuda|cub|thrust|cooperative_groups|nv|nvlab|nvlab_probe|std)::")
_DECLARATION = re.compile(
    r"^(?:\.(?:visible|weak) )?\.(?P<space>global|const) [^=;]*?\.[bsuf](?P<bits>\d+) "
    r"(?P<symbol>[A-Za-z_$][\w$]*)(?:\[(?P<length>\d+)\])?(?P<value>[^;]*);",
    re.MULTILINE,
)


class VariableSymbol(NamedTuple):
    """A variable in one build. With `holds_addresses`, its initial value points to another."""

    name: str
    symbol: str
    size: int
    is_constant: bool
    holds_addresses: bool = False


def variable_name(symbol: str) -> str:
    """The name that the source gives it. Empty for what a library or the compiler defines."""
    if prefix := _STATIC_PREFIX.match(symbol):  # nvcc's, in relocatable code
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    if _LIBRARY_SYMBOL.match(symbol):
        return ""
    name = demangle(symbol)
    if _LIBRARY_NAME.match(name):
        return ""
    # Static variables of one function may share a name, and then only their symbols differ.
    repeat = re.fullmatch(r"_ZZ.*\D(_\d+)", symbol)
    return name + repeat[1] if repeat and not name.endswith(repeat[1]) else name


def declared_variables(ptx: str) -> list[VariableSymbol]:
    return [
        VariableSymbol(
            name,
            found["symbol"],
            int(found["bits"]) // 8 * int(found["length"] or 1),
            found["space"] == "const",
            bool(re.search(r"(?<!\w)[A-Za-z_$]", found["value"])),
        )
        for found in _DECLARATION.finditer(ptx)
        if (name := variable_name(found["symbol"]))
    ]


def variables_in(cubin: bytes) -> list[VariableSymbol]:
    # pyelftools is slow to import, and every worker imports this module.
    from elftools.elf.elffile import ELFFile

    from ..elf.sections import symbol_table

    elf = ELFFile(io.BytesIO(cubin))
    sections = {
        number: section.name
        for number, section in enumerate(elf.iter_sections())
        if section.name.startswith((".nv.global", ".nv.constant3"))
    }
    return [
        VariableSymbol(
            name, symbol.name, symbol["st_size"], "constant" in sections[symbol["st_shndx"]]
        )
        for symbol in symbol_table(elf).iter_symbols()
        if symbol["st_shndx"] in sections and symbol["st_size"]
        if (name := variable_name(symbol.name))
    ]


def with_indirect_variables(ptx: str) -> str:
    """PTX that finds its nth `__device__` variable through the nth entry of `ADDRESS_TABLE`."""
    variables = [each for each in declared_variables(ptx) if not each.is_constant]
    if not variables:
        return ptx
    entries = {variable.symbol: 8 * number for number, variable in enumerate(variables)}
    symbols = "|".join(map(re.escape, entries))
    use = re.compile(
        rf"(?<=[\n;{{])(?P<head>[ \t]*[@a-z][^;{{\n]*(?:\{{[^}}\n]*\}})?[^;{{\n]*?[\s,\[])"
        rf"(?P<symbol>{symbols})(?![\w$])(?:\s*\+\s*(?P<offset>-?\d+))?(?P<tail>[^;\n]*;)"
    )

    def redirect(found: re.Match[str]) -> str:
        return (
            "{ .reg .b64 nvlab_address;"
            f" ld.const.u64 nvlab_address, [{ADDRESS_TABLE}+{entries[found['symbol']]}];"
            f" add.s64 nvlab_address, nvlab_address, {found['offset'] or 0};"
            f" {found['head']}nvlab_address{found['tail']} }}"
        )

    ptx = ptx_text.with_bodies(ptx, lambda name, body: use.sub(redirect, body))
    table = f" .visible .const .align 8 .u64 {ADDRESS_TABLE}[{len(variables)}];"
    return ptx_text.with_declarations(ptx, table)
