"""C++ for functions that only pass their arguments to the worker, or tell it of a real call."""

from __future__ import annotations

from typing import NamedTuple

from ...compiler.nvshmem.host_api import HostCall

# Other types are passed as an integer is.
_FLOATS = ("float", "double")


class Prototype(NamedTuple):
    """A function, as far as its calling convention goes."""

    name: str
    result: str
    types: tuple[str, ...]

    @classmethod
    def of_integers(cls, name: str, count: int) -> Prototype:
        return cls(name, "u64", ("u64",) * count)

    @classmethod
    def of(cls, call: HostCall) -> Prototype:
        given = [call.result, *(c_type for c_type, _ in call.parameters)]
        result, *types = [c_type if c_type in _FLOATS else "u64" for c_type in given]
        return cls(call.name, result, tuple(types))

    @property
    def arguments(self) -> list[str]:
        return [f"a{n}" for n in range(len(self.types))]

    def header(self, prefix: str = "") -> str:
        parameters = map(" ".join, zip(self.types, self.arguments, strict=True))
        return f"{self.result} {prefix}{self.name}({', '.join(parameters)})"


def stub(function: Prototype) -> str:
    """A definition that has the worker do the call."""
    arguments = ", ".join([f'"{function.name}"', *function.arguments])
    return f"{function.header()} {{ return call<{function.result}>({arguments}); }}"


def wrapper(function: Prototype) -> str:
    """For the linker's --wrap. It tells the worker before the real call, and after it."""
    arguments = ", ".join([f'"{function.name}"', *function.arguments])
    return (
        f"{function.header('__real_')};\n{function.header('__wrap_')} {{\n"
        f"    const u64 ticket = call<u64>({arguments});\n"
        f"    const auto result = __real_{function.name}({', '.join(function.arguments)});\n"
        '    call("step_ends", ticket);\n'
        "    return result;\n}"
    )
