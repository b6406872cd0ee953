"""A kernel that is compiled anew for each kind of arguments that it is launched with."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import linecache
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, NoReturn

import numpy as np

from ..api.kernel import Kernel, Launcher
from ..api.module import Module
from ..api.result import Result
from ..api.timing import Timing
from ..compiler.compiled import CompiledProgram
from ..compiler.frontend.options import Options
from ..compiler.frontend.signatures import Parameter, Signature
from ..compiler.frontend.source import SourceFile
from ..compiler.frontend.unit import Unit
from ..errors import ArgumentError, CompileError, Diagnostic, UnknownName
from ..runtime.launch.arguments import by_name, plain
from ..runtime.launch.geometry import Extent
from ..runtime.launch.options import LaunchOptions
from ..support.wording import listed
from ..views.common.tables import Table
from . import operands

if TYPE_CHECKING:
    from ..api.pool import Pool

Grid = Extent | Callable[[dict[str, Any]], Extent]


class Variant(NamedTuple):
    """Launches with the same `key` share what `build` makes."""

    key: Hashable
    build: Callable[[], CompiledProgram]


class JitKernel(abc.ABC):
    """Launch it with `kernel[grid](arguments)`. The grid may be a function of a dict of those."""

    language: ClassVar[Literal["Triton", "cuTile"]]
    option_names: ClassVar[tuple[str, ...]] = ()
    """The compiler's options, which are passed like arguments."""

    def __init__(self, function: Callable[..., Any], options: Options, pool: Pool) -> None:
        self.name = function.__name__
        self.pool = pool
        self._function, self._options = function, options
        self._declared = inspect.signature(function).parameters
        self._variants: dict[Hashable, Kernel] = {}
        self._latest: Kernel | None = None

    @property
    @abc.abstractmethod
    def constants(self) -> frozenset[str]:
        """The parameters and options whose values are compiled in."""

    @abc.abstractmethod
    def _variant(self, given: Mapping[str, Any]) -> Variant: ...

    @property
    def latest(self) -> Kernel:
        """The variant that was last asked for."""
        if self._latest is None:
            raise ArgumentError(
                f"{self.name} has no code until it has arguments. Launch it, or call "
                f"{self.name}.specialised(…) with them."
            )
        return self._latest

    @property
    def ptx(self) -> str:
        return self.latest.ptx

    @property
    def registers(self) -> int:
        return self.latest.registers

    @property
    def shared_bytes(self) -> int:
        """A block's shared memory, the dynamic part included."""
        return self.latest.shared_bytes + self.latest.signature.shared

    @property
    def local_bytes(self) -> int | None:
        return self.latest.local_bytes

    def specialised(self, /, *arguments: Any, **named: Any) -> Kernel:
        """The variant that these arguments would launch. Compiling it needs no GPU."""
        return self._kernel_for(self._complete(arguments, named))

    def outline(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Signature:
        """Its parameters, as far as these values tell. A list counts as a choice of scalars."""
        given = dict(zip(self._declared, arguments, strict=False)) | dict(named)
        parameters = [_outlined(name, plain(given.get(name), self.pool)) for name in self._names]
        return Signature(self.name, self.name, tuple(parameters), language=self.language)

    def launch(self, *arguments: Any, grid: Grid = 1, **options: Any) -> Result:
        """Kernel arguments go by position. The options are the launch's and the compiler's."""
        own = {name: options.pop(name) for name in self.option_names if name in options}
        return self[grid].options(**options)(*arguments, **own)

    def __getitem__(self, grid: Grid) -> JitLauncher:
        if isinstance(grid, str):
            raise UnknownName(f"{self.name} is a kernel, not a module: {self.name}[grid](…)")
        return JitLauncher(self, grid, LaunchOptions())

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ArgumentError(f"give a grid first: {self.name}[(1,)](…)")

    def __repr__(self) -> str:
        return f"<{self.language} kernel {self.name}({', '.join(self._declared)})>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        rows = [
            [name, "a constant" if name in self.constants else "an array or a number"]
            for name in self._declared
        ]
        usage = f"Launch it with {self.name}[grid]({', '.join(self._declared)})"
        return Table(self.name, self.language, ["parameter", "takes"], rows, [usage]).forms()

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._declared, *self.option_names]))

    def _complete(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """A value for every parameter, and for the options that were given."""
        options = {n: v for n, v in named.items() if n in self._names and n not in self._declared}
        declared = [Parameter(name, "", None, False, False, 0) for name in self._declared]
        rest = {name: value for name, value in named.items() if name not in options}
        given = by_name(Signature(self.name, "", tuple(declared)), arguments, rest)
        defaults = {n: p.default for n, p in self._declared.items() if p.default is not p.empty}
        given = defaults | given | options
        if missing := [name for name in self._declared if name not in given]:
            raise ArgumentError(f"{self.name} needs a value for {listed(missing)}")
        return {
            name: operands.constant(value, self._what(name))
            if name in self.constants
            else plain(value, self.pool)
            for name, value in given.items()
        }

    def _kernel_for(self, given: Mapping[str, Any]) -> Kernel:
        self.pool.session.require_open()
        key, build = self._variant(given)
        if key not in self._variants:
            pool = self.pool
            self._variants[key] = Module(build(), lambda: pool)[self.name]
        self._latest = self._variants[key]
        return self._latest

    def _what(self, name: str) -> str:
        return f"{self.name}: `{name}`"

    def _unit(self, name: str = "") -> Unit:
        """The file or the cell that defines it, for messages."""
        path = self._function.__code__.co_filename
        return Unit.of(SourceFile(name or path, "".join(linecache.getlines(path))))


@dataclasses.dataclass(frozen=True, repr=False)
class JitLauncher:
    """A kernel with its grid. Call it with the kernel's arguments."""

    kernel: JitKernel
    grid: Grid
    settings: LaunchOptions

    def options(self, **options: Any) -> JitLauncher:
        """The same launch, with other options: see `Launcher.options`."""
        return JitLauncher(self.kernel, self.grid, self.settings.changed(options))

    def __call__(self, /, *arguments: Any, **named: Any) -> Result:
        launcher, passed = self._resolved(arguments, named)
        return launcher(**passed)

    def time(self, /, *arguments: Any, **named: Any) -> Timing:
        """Launch it again and again, with a barrier before each, and measure the kernel alone."""
        launcher, passed = self._resolved(arguments, named)
        return launcher.time(**passed)

    def __repr__(self) -> str:
        return f"<{self.kernel.name}[{self.grid}], not yet called>"

    def _resolved(
        self, arguments: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[Launcher, dict[str, Any]]:
        given = self.kernel._complete(arguments, named)
        kernel = self.kernel._kernel_for(given)
        grid = self.grid(dict(given)) if callable(self.grid) else self.grid
        passed = {parameter.name: given[parameter.name] for parameter in kernel.parameters}
        return kernel[grid].options(**vars(self.settings)), passed


def error_at(message: str, file: str, line: int, column: int) -> CompileError:
    """`column` counts from 1."""
    text = linecache.getline(file, line).rstrip("\n")
    diagnostic = Diagnostic(message, "error", file, line, column, text)
    return CompileError(str(diagnostic), [diagnostic])


def _outlined(name: str, value: Any) -> Parameter:
    if operands.is_array(value) and not isinstance(value, list | range):
        return Parameter(name, "", value.dtype, True, False, value.dtype.itemsize)
    sample = (
        np.asarray(value) if isinstance(value, int | float | np.generic | tuple | list) else None
    )
    dtype = sample.dtype if sample is not None and sample.dtype.kind in "biuf" else None
    return Parameter(name, "", dtype, False, False, 0)
