"""The `nvshmem.h` of the quick build: it declares only what a source mentions."""

from __future__ import annotations

from collections.abc import Iterable, Set

from . import device_api
from .device_api import Call

HEADER_NAMES = ("nvshmem.h", "nvshmemx.h")

# The real header brings these along, and sources rely on that. They are too slow to include always.
_INCIDENTAL_HEADERS = {
    "cuda_fp16.h": ("half",),
    "cuda_bf16.h": ("bfloat16",),
    "cooperative_groups.h": ("cooperative_groups",),
}

# Its presence in the PTX proves that the header was included, whatever the `#if`s around it.
MARKER = "nvlab_probe_includes_nvshmem"

_PREAMBLE = """\
#include <assert.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
typedef int32_t nvshmem_team_t;
template <class To, class From> __device__ __forceinline__ To nvlab_bits(From from) {
    To to;
    memcpy((void *)&to, &from, sizeof(to));
    return to;
}"""


def slim_header(words: Set[str], pastes_tokens: bool) -> str:
    """The header for a source with these identifiers."""
    wanted = _mentioned_calls(words, pastes_tokens)
    primitives = sorted({call.primitive.name: call.primitive for call in wanted}.items())
    vocabulary = " ".join([*words, *(call.name for call in wanted)])
    return "\n".join(
        [
            "#ifndef NVLAB_SLIM_HEADER\n#define NVLAB_SLIM_HEADER",
            *(
                f"#include <{header}>"
                for header, clues in _INCIDENTAL_HEADERS.items()
                if any(clue in vocabulary for clue in clues)
            ),
            _PREAMBLE,
            f'extern "C" {{ __device__ char {MARKER} = 1; }}',
            *_constants(),
            *(f'extern "C" __device__ {call.declaration(call.symbol)};' for _, call in primitives),
            *map(_forwarder, wanted),
            "#endif\n",
        ]
    )


def _mentioned_calls(words: Set[str], pastes_tokens: bool) -> list[Call]:
    table = device_api.calls()
    mentioned = {device_api.ALIASES.get(word, word) for word in words}
    if pastes_tokens:  # any word could be the start of a name
        stems = tuple(word for word in mentioned if word.startswith("nv"))
        return [call for name, call in table.items() if name.startswith(stems)]
    return [table[name] for name in sorted(mentioned & table.keys())]


def _constants() -> Iterable[str]:
    for name, value in {**device_api.MACROS, **device_api.ALIASES}.items():
        yield f"#define {name} {value}"
    for name, members in device_api.ENUMERATIONS.items():
        yield f"enum {name} {{ {', '.join(f'{key} = {n}' for key, n in members.items())} }};"


def _forwarder(call: Call) -> str:
    primitive = call.primitive
    scale = call.element.size // primitive.element.size
    arguments = [
        f"{name} * {scale}" if name == "nelems" else _converted(name, given, needed)
        for (given, name), (needed, _) in zip(call.parameters, primitive.parameters, strict=True)
    ]
    result = _converted(
        f"{primitive.symbol}({', '.join(arguments)})", primitive.result, call.result
    )
    return f"__device__ __forceinline__ {call.declaration()} {{ return {result}; }}"


def _converted(expression: str, given: str, needed: str) -> str:
    if given == needed:
        return expression
    return f"({needed}){expression}" if "*" in needed else f"nvlab_bits<{needed}>({expression})"
