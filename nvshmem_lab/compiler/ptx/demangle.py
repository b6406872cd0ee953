"""C++ symbol names, read back."""

from __future__ import annotations

import ctypes
import functools
import re


@functools.lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """A name that is not mangled comes back as it is."""
    # nvcc prefixes a static kernel's name in relocatable code.
    mangled = re.sub(r"^__nv_static_\w+?(?=_Z)", "", symbol)
    if not mangled.startswith("_Z"):
        return symbol
    runtime = _runtime()
    cxa_demangle = runtime["__cxa_demangle"]
    cxa_demangle.restype = ctypes.c_void_p
    address = ctypes.c_void_p(cxa_demangle(mangled.encode(), None, None, None))
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    runtime.free(address)
    return re.sub(r"\(anonymous namespace\)::|_INTERNAL_\w+::", "", text)


def split_function(declaration: str) -> tuple[str, list[str] | None]:
    """The name and the parameter types of 'void f<int>(int*, float)', or None for a bare name."""
    if not declaration.endswith(")"):
        return declaration, None
    depth = 0
    for position in reversed(range(len(declaration))):
        depth += {")": 1, "(": -1}.get(declaration[position], 0)
        if depth == 0:
            break
    return declaration[:position].removeprefix("void "), _split(declaration[position + 1 : -1])


def _split(parameters: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for position, character in enumerate(parameters):
        if character in "(<[":
            depth += 1
        elif character in ")>]":
            depth -= 1
        if character == "," and depth == 0:
            parts.append(parameters[start:position].strip())
            start = position + 1
    return [*parts, parameters[start:].strip()] if parameters else []


@functools.cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")  # NumPy's wheels need it too
