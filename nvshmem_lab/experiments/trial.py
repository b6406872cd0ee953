"""A launch in which some values are left open."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..api.arguments import by_name
from ..api.kernel import Kernel, Launcher
from ..api.launch import LaunchOptions
from ..errors import ArgumentError
from ..support.wording import listed

SHAPE = ("grid", "block", "shared")


class Trial:
    """`given` has kernel arguments and the launch's shape. A function there works one out.

    Where a parameter is named like a part of the shape, the name means the parameter.
    """

    def __init__(
        self,
        what: str,
        kernel: Kernel | Launcher,
        positional: Sequence[Any],
        named: Mapping[str, Any],
    ) -> None:
        if not isinstance(kernel, Kernel | Launcher):
            raise ArgumentError(
                f"{what} takes a kernel or kernel[grid, block], not {type(kernel).__name__}"
            )
        self.launcher = kernel[1, 1] if isinstance(kernel, Kernel) else kernel
        self.kernel = self.launcher.kernel
        self.parameters = {parameter.name: parameter for parameter in self.kernel.parameters}
        self.shape_names = [name for name in SHAPE if name not in self.parameters]
        own = {name: value for name, value in named.items() if name in self.parameters}
        others = {name: value for name, value in named.items() if name not in own}
        options = {name: others.pop(name) for name in vars(LaunchOptions()) if name in others}
        self.launcher = self.launcher.options(**options)
        self.given = by_name(self.kernel.signature, positional, own) | others

    def refuse_strays(self, *functions: object) -> None:
        """A name that is no parameter has to be one that some function takes."""
        taken = {name for each in (*self.given.values(), *functions) for name in _takes(each)}
        known = {*self.parameters, *SHAPE, *taken}
        by_name(self.kernel.signature, (), {n: None for n in self.given if n not in known})

    def settled(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """Every value, with `chosen` in place of what was given."""
        values = {**self.given, **chosen}
        plain = {name: value for name, value in values.items() if not callable(value)}
        return {name: worked_out(name, value, plain) for name, value in values.items()}

    def prepared(self, values: Mapping[str, Any]) -> tuple[Launcher, dict[str, Any]]:
        """The launcher and its arguments."""
        shape = self.launcher.geometry._asdict()
        shape |= {name: values[name] for name in self.shape_names if name in values}
        launcher = self.kernel[tuple(shape.values())].options(**vars(self.launcher.settings))
        return launcher, {name: values[name] for name in self.parameters if name in values}


def worked_out(name: str, value: Any | Callable[..., Any], known: Mapping[str, Any]) -> Any:
    """A function is called with the values that its parameters name."""
    if not callable(value):
        return value
    if missing := [needed for needed in _takes(value) if needed not in known]:
        raise ArgumentError(
            f"the function for {name} takes {listed(missing)}, and can take: {listed(known)}"
        )
    return value(**{needed: known[needed] for needed in _takes(value)})


def _takes(value: object) -> list[str]:
    if not callable(value):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]
