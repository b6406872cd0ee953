"""NVSHMEM's device API for Triton kernels: `import nvshmem_lab.triton as shmem`.

Each call and constant has its C name less the prefix, such as `putmem_signal_block` and `CMP_EQ`.
A call with scalar arguments is made once for the program, after all that comes before it.
"""

from __future__ import annotations

import typing as _typing

from .compiler.nvshmem import device_api as _table
from .compiler.toolchain.installation import import_extra as _import_extra

_language = _import_extra("triton.language", "triton")


def _without_prefix(name: str) -> str:
    return name.partition("_")[2]


_CALLS = {
    _without_prefix(name): _table.calls()[_table.ALIASES.get(name, name)]
    for name in [*_table.calls(), *_table.ALIASES]
}
_CONSTANTS = {
    _without_prefix(name): value
    for members in [*_table.ENUMERATIONS.values(), _table.MACROS]
    for name, value in members.items()
}
__all__ = [*_CALLS, *_CONSTANTS]


def __getattr__(name: str) -> _typing.Any:
    """There are over 2,000 names, so each is made when it is first used."""
    from .interop.triton.builtins import builtin_for
    from .support.wording import did_you_mean

    if name in _CALLS:
        globals()[name] = builtin_for(_CALLS[name], name)
    elif name in _CONSTANTS:
        globals()[name] = _language.constexpr(_CONSTANTS[name])
    else:
        advice = "" if name.startswith("_") else did_you_mean(name, __all__)
        raise AttributeError(f"{__name__} has no {name!r}. {advice}".strip())
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
